import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from assaykit import AssaykitWarning, InputError
from assaykit.compute.threads import use_threads
from assaykit.expression import combat
from assaykit.expression.batch import tiling
from assaykit.expression.simulate import simulate_study
from assaykit.io.provenance import read_provenance
from tests.expression.naive import naive_combat


@pytest.fixture(scope="module")
def study():
    return simulate_study(60, 80, n_batches=4, imbalance=0.15, dtype="float64")


def with_gaps(values, share=0.05):
    return values.mask(np.random.default_rng(1).random(values.shape) < share)


def read(folder, name):
    return pd.read_csv(folder / "expression" / name, sep="\t", index_col=0)


@pytest.mark.parametrize(
    ("source", "expected", "options", "default_agrees"),
    [
        ("expr", "sva_parametric", {}, True),
        ("expr", "sva_covariate", {"covariates": ["cancer"]}, True),
        ("expr", "sva_ref2_covariate", {"covariates": ["cancer"], "reference": 2}, True),
        ("expr", "sva_nonparametric", {"parametric": False}, True),
        ("na_expr", "na_sva_covariate", {"covariates": ["cancer"]}, True),
        ("expr", "sva_meanonly", {"mean_only": True}, False),
        ("constant_expr", "constant_sva", {}, False),
        ("expr", "singleton_sva", {}, False),
    ],
)
def test_bladder_equals_sva(shared, source, expected, options, default_agrees):
    truth = read(shared, f"bladder_{expected}.tsv.gz").T
    sheet = read(shared, "bladder_pheno.tsv")
    if "singleton" in expected:
        sheet.loc[sheet.index[0], "batch"] = 6
    table = read(shared, f"bladder_{source}.tsv.gz").T[truth.columns]
    table = table.join(sheet[["batch", *options.get("covariates", [])]])
    np.testing.assert_allclose(
        combat(table, "batch", match_sva=True, **options), truth, atol=1e-8, rtol=0
    )
    default = combat(table, "batch", **options)
    assert np.allclose(default, truth, atol=1e-8, rtol=0, equal_nan=True) == default_agrees


def test_tcga_equals_sva_to_the_digits_stored(shared):
    sheet = read(shared, "tcga_brca_pheno.tsv")
    sheet = sheet[sheet.duplicated("tss", keep=False)]
    values = np.log1p(read(shared, "tcga_brca_rsem.tsv.gz").T.loc[sheet.index])
    with pytest.warns(AssaykitWarning, match=r"Genes left unadjusted"):
        ours = combat(values, sheet["tss"], covariates=sheet["tumour"], match_sva=True)
    truth = read(shared, "tcga_brca_sva_tss_tumour_first60.tsv.gz").T
    np.testing.assert_allclose(ours[truth.columns], truth, rtol=6e-9, atol=1e-11)
    assert (ours == values).all().sum() == 84


@pytest.mark.parametrize("missing", [False, True])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"reference": "site2"},
        {"mean_only": True},
        {"parametric": False},
        {"parametric": False, "mean_only": True, "reference": "site1"},
    ],
)
def test_equals_the_textbook_loop(study, missing, options):
    values = with_gaps(study.expression) if missing else study.expression
    sheet = study.samples
    design = np.c_[sheet["age"], sheet["label"] == "tumour"]
    expected = naive_combat(values.to_numpy(), sheet["batch"].to_numpy(), design, **options)
    ours = combat(
        values, sheet["batch"], covariates=sheet[["age", "label"]], match_sva=True, **options
    )
    np.testing.assert_allclose(ours, expected, atol=1e-9, rtol=0)


def test_planted_effects_are_removed_and_the_reference_is_untouched():
    study = simulate_study(300, 300, n_batches=10)
    sheet = study.samples
    corrected = combat(study.expression, sheet["batch"], covariates=sheet["label"])
    assert (corrected - study.clean()).std().mean() < 0.3 * study.shifts.std().mean()
    moved = combat(study.expression, sheet["batch"], covariates=sheet["age"], reference="site03")
    assert (moved == study.expression).all(axis=1).tolist() == (sheet["batch"] == "site03").tolist()


@pytest.mark.parametrize("order", ["C", "F"])
def test_blocks_tiles_threads_and_layout_change_nothing(study, monkeypatch, order):
    values, sheet = with_gaps(study.expression).to_numpy(), study.samples
    options = {"batch": sheet["batch"], "covariates": sheet[["age", "sex"]]}
    with use_threads(1):
        expected = combat(values, **options)
    monkeypatch.setattr(tiling, "TALL_BLOCK_GENES", 33)
    monkeypatch.setattr("assaykit.expression.values.BLOCK_VALUES", 200)
    monkeypatch.setattr(tiling, "TILE_GENES", 16)
    monkeypatch.setattr(tiling, "TILE_VALUES", 10)
    with use_threads(3):
        np.testing.assert_allclose(combat(values.copy(order), **options), expected, atol=1e-11)


def test_every_kind_of_input_comes_back_as_it_came(study):
    frame, sheet = study.expression, study.samples
    before, expected = frame.copy(), combat(frame.to_numpy(), sheet["batch"].tolist())
    shuffled = sheet["batch"].sample(frac=1, random_state=0)
    pd.testing.assert_frame_equal(
        combat(frame, shuffled), pd.DataFrame(expected, frame.index, frame.columns)
    )
    pd.testing.assert_frame_equal(frame, before)
    single = combat(frame.to_numpy(np.float32), sheet["batch"])
    assert single.dtype == np.float32
    np.testing.assert_allclose(single, expected, atol=1e-5)
    np.testing.assert_allclose(combat(sparse.csc_array(frame), sheet["batch"]), expected)
    assert combat(frame.round().astype(int), sheet["batch"]).dtypes.iloc[0] == np.float64

    adata = anndata.AnnData(frame, obs=sheet, obsm={"xy": np.zeros((60, 2))})
    result = combat(adata, "batch", covariates="age")
    np.testing.assert_allclose(result.X, combat(frame, sheet["batch"], covariates=sheet["age"]))
    assert read_provenance(result)["parameters"]["covariates"] == ["age"]
    assert "xy" in result.obsm and not adata.uns and (before.to_numpy() == adata.X).all()


def test_an_offset_an_intercept_and_a_covariates_units_change_nothing(study):
    frame, sheet = with_gaps(study.expression), study.samples
    expected = combat(frame, sheet["batch"], covariates=sheet[["age", "sex"]])
    odd_units = sheet[["sex"]].assign(intercept=1, seconds=1.7e9 + sheet["age"] * 3e7)
    np.testing.assert_allclose(
        combat(frame + 1e6, sheet["batch"], covariates=odd_units) - 1e6, expected, atol=1e-7
    )


def test_within_corrects_each_cohort_as_if_alone():
    study = simulate_study(120, 60, n_batches=5, dtype="float64")
    frame, sheet = with_gaps(study.expression), study.samples.copy()
    sheet["cohort"] = sheet["batch"].map(dict(zip(study.shifts.index, "aabbc", strict=True)))
    sheet.loc[sheet["cohort"] == "a", "sex"] = "F"
    with pytest.warns(AssaykitWarning, match="no batch to compare them with: 'site5 in c'"):
        ours = combat(
            frame, sheet["batch"], covariates=sheet[["sex", "age"]], within=sheet["cohort"]
        )
    for cohort, columns in (("a", ["age"]), ("b", ["sex", "age"])):
        rows = sheet["cohort"] == cohort
        expected = combat(frame[rows], sheet["batch"], covariates=sheet[columns])
        np.testing.assert_allclose(ours[rows], expected, atol=1e-10)
    pd.testing.assert_frame_equal(ours[sheet["cohort"] == "c"], frame[sheet["cohort"] == "c"])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda X, s: combat(X, s["batch"].mask(s.index == "S07")), "batch is blank.*'S07'"),
        (lambda X, s: combat(X, s["batch"].drop("S03")), "no row for 'S03'"),
        (lambda X, s: combat(X.T.to_numpy(), s["batch"]), "60 entries, but X has 80 rows"),
        (lambda X, s: combat(X, ["a"] * 60), "All samples are in one batch"),
        (lambda X, s: combat(X, list(s.index)), "Every batch has one sample"),
        (lambda X, s: combat(X[:3], list("aab"), covariates=[1, 2, 4]), "fit all 3 samples"),
        (lambda X, s: combat(X[["G01"]], s["batch"]), "at least two that vary"),
        (lambda X, s: combat(X.assign(G05=-np.inf), s["batch"]), "Infinite.*'G05'"),
        (lambda X, s: combat(X, s["batch"], reference="sit2"), "did you mean 'site2'"),
        (lambda X, s: combat(X.join(s["batch"]), "bacth"), "did you mean 'batch'"),
        (
            lambda X, s: combat(X, s["batch"], covariates=s[["age"]].assign(kit=s.batch > "site2")),
            "^'kit=True' is confounded with batch",
        ),
    ],
)
def test_bad_input_is_named(study, call, message):
    with pytest.raises(InputError, match=message):
        call(study.expression, study.samples)
