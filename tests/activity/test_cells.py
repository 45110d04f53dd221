from types import SimpleNamespace

import anndata
import numpy as np
import pandas as pd
import pytest
from anndata.io import write_elem
from scipy import sparse

from assaykit import AssaykitWarning, InputError
from assaykit.activity import cells, figures, simulate, spots
from assaykit.io.stored import open_store
from assaykit.io.writer import storable
from tests.activity.test_bulk import assert_scores, by_hand


def logged(counts, target=1e5):
    counts = counts.astype(float)
    return np.log2(counts.div(counts.sum(axis=1), axis=0) * target + 1)


def save(data, path):
    data.obs, data.var = storable(data.obs), storable(data.var)
    with open_store(path, "w") as root:
        write_elem(root, "/", data)
    return path


def test_cells_follow_the_definition(table, blood):
    logs, result = logged(blood.to_df()), cells(blood, signature=table, group=False)
    assert_scores(result, by_hand(table, logs - logs.mean()))
    pd.testing.assert_frame_equal(result.obs.drop(columns="activity_baseline"), blood.obs)
    against_controls = cells(blood, signature=table, group=False, control={"Condition": "CONTROL"})
    assert_scores(
        against_controls, by_hand(table, logs - logs[blood.obs["condition"] == "control"].mean())
    )


@pytest.mark.parametrize("form", [sparse.csr_matrix, sparse.csc_matrix, sparse.csr_matrix.toarray])
@pytest.mark.parametrize("name", ["cells.h5ad", "cells.zarr"])
def test_storage_never_changes_the_answer(table, blood, tmp_path, monkeypatch, form, name):
    monkeypatch.setattr("assaykit.io.stored._PIECE_NONZEROS", 10_000)
    monkeypatch.setattr("assaykit.activity.cohort._BLOCK_VALUES", 20_000)
    expected = cells(blood, signature=table).to_df()
    blood.X = form(blood.X)
    path = save(blood, tmp_path / name)
    for data in (blood, path, *([anndata.read_h5ad(path, backed="r")] if path.is_file() else [])):
        assert_scores(cells(data, signature=table, batch_size=37), expected)


def test_dask_backed_input(table, blood):
    array = pytest.importorskip("dask.array")
    lazy = anndata.AnnData(
        array.from_array(blood.X.toarray(), chunks=(50, 400)), blood.obs, blood.var
    )
    assert_scores(cells(lazy, signature=table), cells(blood, signature=table).to_df())


def test_a_cluster_gives_the_local_result(table, blood, tmp_path, cluster):
    path, options = save(blood, tmp_path / "cells.h5ad"), {"signature": table, "batch_size": 25}
    stored = cells(path, scheduler=cluster, output_path=tmp_path / "z.zarr", **options)
    assert_scores(anndata.read_zarr(stored), cells(blood, **options).to_df())


@pytest.mark.parametrize(("target", "base"), [(1e4, np.e), (1e6, 2), (None, np.e)])
def test_logged_input_gives_the_result_of_its_counts(table, blood, target, base):
    expected = cells(blood, signature=table).to_df()
    counts = blood.to_df()
    scaled = counts.div(counts.sum(axis=1), axis=0) * target if target else counts
    found = cells((np.log1p(scaled) / np.log(base)).astype(np.float32), signature=table)
    np.testing.assert_allclose(found.X, expected, atol=1e-4)


def test_logs_saved_as_text_are_traced_back(table, blood):
    counts = blood.to_df()
    logs = np.log1p(counts.div(counts.sum(axis=1), axis=0) * 1e4).round(2)
    # Half a unit of the last decimal, in each of many genes.
    np.testing.assert_allclose(
        cells(logs, signature=table).X, cells(blood, signature=table).X, atol=0.03
    )
    with pytest.raises(InputError, match="except for 'nCount_RNA'"):
        cells(logs.assign(nCount_RNA=counts.sum(axis=1)), signature=table)


def test_dense_logs_with_even_sums_are_not_logged_again(table):
    logs = pd.DataFrame(
        np.random.default_rng(0).normal(6, 1.5, (9, len(table))), columns=table.index
    )
    with pytest.warns(AssaykitWarning, match="used as they are"):
        cells(logs, signature=table)


def test_other_logs_are_not_logged_again(table, blood):
    logs = logged(blood.to_df()) * np.random.default_rng(0).uniform(0.5, 1, blood.shape)
    with pytest.warns(AssaykitWarning, match="used as they are"):
        assert_scores(cells(logs, signature=table, group=False), by_hand(table, logs - logs.mean()))


def test_layers_and_raw(table, blood):
    expected = cells(blood, signature=table).to_df()
    blood.layers["counts"], blood.raw = blood.X.copy(), blood.copy()
    blood.X = blood.X.toarray() - 1
    with pytest.raises(InputError, match="negative values.*--layer"):
        cells(blood, signature=table)
    for layer in ("counts", "raw"):
        assert_scores(cells(blood, signature=table, layer=layer), expected)


def test_an_empty_cell_is_left_out_before_the_means(table, blood):
    blood.X = sparse.csr_matrix(blood.X.multiply((np.arange(120) != 3)[:, None]))
    with pytest.warns(AssaykitWarning, match="empty cells: 1 .'cell3'"):
        result = cells(blood, signature=table, key_added="activity", batch_size=7)
    assert_scores(result, cells(blood[blood.obs_names != "cell3"], signature=table).to_df())
    assert blood.obsm["activity"].loc["cell3"].isna().all()
    assert_scores(result, blood.obsm["activity"].drop("cell3"))


def test_pseudobulk_within_cell_types(table, blood):
    result = cells(
        blood,
        signature=table,
        group=False,
        pseudobulk_by=["patient", "cell_type"],
        center_within="cell_type",
    )
    logs = logged(blood.to_df().groupby([blood.obs["patient"], blood.obs["cell_type"]]).sum(), 1e6)
    assert_scores(result, by_hand(table, logs - logs.groupby("cell_type").transform("mean")))
    assert result.obs.loc["P5|T cell"].tolist()[:4] == ["P5", "treated", "T cell", 10]
    assert result.to_df().loc["P5|T cell"].idxmax() == "PROTEIN1"


def test_cells_without_a_label_join_no_group(table, blood):
    blood.obs["kind"] = pd.Categorical(["a", "b", None] * 40)
    with pytest.warns(AssaykitWarning, match="without a value for 'kind': 40"):
        result = cells(blood, signature=table, pseudobulk_by="kind")
    labelled = blood[blood.obs["kind"].notna()]
    assert_scores(result, cells(labelled, signature=table, pseudobulk_by="kind").to_df())
    scores = cells(blood, signature=table, control={"kind": "a"})
    assert "Mean activity by kind" in figures(scores, color_by="kind")


def test_a_sheet_that_lacks_an_input_is_not_joined_on_another_column(table, blood):
    sheet = pd.DataFrame({"file": ["a", "b"], "condition": ["control", "treated"]})
    with pytest.raises(InputError, match="no row for 1 of 3 samples: 'c'"):
        cells({"a": blood[:40], "b": blood[40:80], "c": blood[80:]}, signature=table, samples=sheet)


def test_sheets_of_cells_from_several_inputs(table, blood):
    barcodes, marks = list(blood.obs_names), [str(n) for n in range(120)]
    by_barcode = pd.DataFrame({"barcode": barcodes, "mark": marks})
    by_both = by_barcode.assign(barcode=barcodes[:60] * 2, slide=["a"] * 60 + ["b"] * 60)
    for second, sheet in ((blood[60:], by_barcode), (blood[:60], by_both)):
        result = cells({"a": blood[:60], "b": second}, signature=table, samples=sheet[::-1])
        assert list(result.obs["mark"]) == marks


def test_samples_within_one_input_stay_apart(table, blood):
    blood.obs["sample"] = ["s1", "s2"] * 30 + ["s3"] * 60
    sheet = pd.DataFrame({"sample": ["s3", "s2", "s1"], "dose": [3, 2, 1]})
    inputs = {"a": blood[:60], "b": blood[60:]}
    result = cells(inputs, signature=table, pseudobulk_by="sample", samples=sheet)
    assert list(result.obs["dose"]) == [1, 2, 3]
    pooled = cells(inputs, signature=table, pseudobulk_by="sample")
    assert list(pooled.obs_names) == ["a:s1", "a:s2", "b"]


def test_slides_are_centred_jointly(table, slide):
    sheet = pd.DataFrame({"slide": ["right", "left"], "tumour": ["yes", "no"]})
    joint = spots(
        {"left": slide[:30], "right": slide[30:]}, signature=table, samples=sheet, batch_size=11
    )
    assert_scores(joint, spots(slide, signature=table).to_df())
    assert joint.obs.loc["right:spot30", ["sample", "tumour"]].tolist() == ["right", "yes"]
    np.testing.assert_array_equal(joint.obsm["spatial"], slide.obsm["spatial"])
    drawn = figures(joint)
    assert "PROTEIN1 over the tissue" in drawn and all(
        figure.to_plotly().data for figure in drawn.values()
    )


def test_spots_drop_silent_genes_and_average_logs(table, slide):
    slide.X = sparse.csr_matrix(slide.X.multiply(np.arange(1500) >= 100))
    logs, options = logged(slide.to_df()).iloc[:, 100:], {"signature": table, "group": False}
    logs = logs.loc[:, logs.any()]
    assert_scores(spots(slide, **options), by_hand(table.loc[logs.columns], logs - logs.mean()))
    means = logs.groupby(slide.obs["region"]).mean()
    assert_scores(
        spots(slide, average_by="region", **options),
        by_hand(table.loc[logs.columns], means - means.mean()),
    )


def test_cosmx_scales_to_a_thousand_and_scores_its_panel(table, slide):
    panel = slide[:, 10:600].copy()
    panel = panel[:, panel.to_df().any()]
    logs = logged(panel.to_df(), 1e3)
    result = spots(panel, signature=table, platform="cosmx", group=False)
    assert list(result.var_names) == list(table.columns[10:])
    assert_scores(result, by_hand(table.loc[panel.var_names].iloc[:, 10:], logs - logs.mean()))


def test_bad_input_is_named(table, blood, tmp_path):
    with pytest.raises(InputError, match="no coordinates"):
        spots(blood, signature=table)
    with pytest.raises(InputError, match="nothing to compare"):
        cells(blood[:1], signature=table)
    with pytest.raises(InputError, match="did you mean 'patient'"):
        cells(blood, signature=table, pseudobulk_by="pateint")
    with pytest.raises(InputError, match="also an input"):
        cells(save(blood, tmp_path / "a.h5ad"), signature=table, output_path=tmp_path / "a.h5ad")
    blood.X.data[0] = np.nan
    with pytest.raises(InputError, match="holds nan for .* in 'cell0'"):
        cells(blood, signature=table)


def test_an_output_that_cannot_fit_is_refused_before_any_pass(table, blood, tmp_path, monkeypatch):
    monkeypatch.setattr("shutil.disk_usage", lambda path: SimpleNamespace(free=1000))
    monkeypatch.delattr("assaykit.activity.single_cells.survey")
    with pytest.raises(InputError, match="Free some space"):
        cells(blood, signature=table, output_path=tmp_path / "scores.h5ad")


def test_annotations_that_hold_lists(table):
    study = simulate.cell_study()
    study.data.obs["clones"] = [["TRA", "TRB"][: n % 3] for n in range(len(study.data))]
    options = {"signature": table, "samples": study.data.obs}
    assert len(cells(study.data, pseudobulk_by="condition", **options)) == 2
    assert figures(cells(study.data, **options))
