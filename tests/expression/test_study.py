import anndata
import numpy as np
import pytest

from assaykit import AssaykitWarning, InputError
from assaykit.expression import load_study, values
from assaykit.expression.simulate import simulate_study
from tests.expression.stores import write_h5ad


@pytest.fixture(scope="module")
def study():
    return simulate_study(40, 30, n_batches=4, dtype="float64")


def test_each_scale_is_logged_once(study):
    logs = study.expression
    counts = np.expm1(logs).round()
    np.testing.assert_allclose(load_study(np.expm1(logs)).values(), logs)
    np.testing.assert_allclose(load_study(np.expm1(logs), log_base=2).values(), logs / np.log(2))
    cpm = 1e6 * counts.div(counts.sum(axis=1), axis=0)
    np.testing.assert_allclose(load_study(counts).values(), np.log1p(cpm))
    as_given = load_study(logs)
    assert as_given.log_base is None and not as_given.values().flags.writeable
    assert load_study(anndata.AnnData(logs, uns={"log1p": {"base": None}})).log_base == "e"


def test_a_subset_of_a_store_is_read_in_pieces(study, tmp_path, monkeypatch):
    monkeypatch.setattr(values, "BLOCK_VALUES", 100)
    sheet = study.samples
    write_h5ad(anndata.AnnData(np.expm1(study.expression), obs=sheet), tmp_path / "a.h5ad")
    loaded = load_study(tmp_path / "a.h5ad", subset=["Batch=site1, SITE3", "sex!=M"])
    rows = sheet["batch"].isin(["site1", "site3"]) & (sheet["sex"] == "F")
    assert list(loaded.samples.index) == list(sheet.index[rows])
    np.testing.assert_allclose(loaded.values(), study.expression[rows])


def test_a_negative_value_is_named_wherever_it_is(study, monkeypatch):
    linear = np.expm1(study.expression)
    linear.loc["S22", "G07"] = -1.5
    with pytest.raises(InputError, match=r"(?=.*'G07')(?=.*'S22')"):
        load_study(linear)
    monkeypatch.setattr("assaykit.expression.study.resolve_scale", lambda *_: "linear")
    with pytest.raises(InputError, match=r"'G07' is -1.5 in the sample 'S22'"):
        load_study(linear)


def test_na_is_a_missing_label_but_a_batchs_name(study):
    sheet = study.samples.replace({"site1": "NA", "normal": "NA"})
    loaded = load_study(study.expression, sheet)
    assert set(loaded.column("label", allow_missing=True)) == {"tumour", None}
    with pytest.warns(AssaykitWarning, match="'NA', which is read as a name"):
        assert (loaded.column("batch") == "NA").sum() == 10


def test_covariates_are_numbers_unless_declared_and_slips_are_refused(study):
    sheet = study.samples.astype(str)
    loaded = load_study(study.expression, sheet)
    assert loaded.covariates(["AGE", "sex"]).dtypes.tolist() == [np.float64, object]
    assert loaded.covariates(["age"], categorical=["age"]).dtypes.tolist() == [object]
    for cell, message in (("6o", "'6o', not a number"), ("NA", "'age' is blank .*'S03'")):
        sheet.loc["S03", "age"] = cell
        with pytest.raises(InputError, match=message):
            load_study(study.expression, sheet).covariates(["age"])
