"""Stored outputs of SecActPy and R SecAct, and real permutation tails."""

import numpy as np
import pandas as pd
import pytest

from assaykit import InputError, activity
from assaykit.activity.tails import johnson_pvalue
from assaykit.io.reading import read_matrix

PEER = {"n_rand": 1000, "gene_names": "secactpy"}


@pytest.fixture(scope="module")
def data(shared):
    return shared / "activity"


@pytest.fixture(scope="module")
def cytosig(data):
    return activity.load_signature(data / "signatures/CytoSig.tsv.gz")


@pytest.fixture(scope="module")
def secact_rounded(data):
    return pd.read_parquet(data / "signatures/SecAct_x10000_int16.parquet").set_index("gene") / 1e4


@pytest.fixture(scope="module")
def secact(data):
    try:
        activity.load_signature("secact")
    except InputError as error:
        pytest.skip(str(error))
    return "secact"


def stored(data, name, result):
    table = pd.read_parquet(data / f"expected/{name}.parquet").replace({"Change": "Diff"})
    wide = table.pivot(index="sample", columns="signature")
    assert wide["beta"].shape == result.shape
    return {
        key: wide[key].loc[result.obs_names, result.var_names].to_numpy()
        for key in table.columns[2:]
    }


def assert_matches(data, name, result):
    expected = stored(data, name, result)
    np.testing.assert_allclose(result.X, expected["zscore"], rtol=0, atol=1e-10)
    np.testing.assert_allclose(result.layers["pvalue"], expected["pvalue"], rtol=1e-9, atol=1e-14)
    for layer in ("beta", "se"):
        np.testing.assert_allclose(result.layers[layer], expected[layer], rtol=0, atol=1e-13)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("py_gse147507_cytosig", {"n_rand": 1000}),
        ("py_gse147507_cytosig_mt", {"n_rand": 1000, "rng_method": "gsl"}),
        ("r_gse147507_cytosig_mt", {"n_rand": 1000, "rng_method": "mt19937"}),
        ("py_gse147507_cytosig_ttest", {"n_rand": 0}),
    ],
)
def test_infection_contrasts(data, cytosig, name, options):
    changes = data / "bulk/GSE147507.diff.gz"
    assert_matches(
        data, name, activity.bulk(changes, signature=cytosig, differential=True, **options)
    )


def ly86(data, signature, **options):
    return activity.bulk(
        data / "bulk/Ly86_logFC.txt.gz", signature=signature, differential=True, **options
    )


def test_ly86_with_rounded_secact(data, secact_rounded):
    result = ly86(data, secact_rounded, n_rand=1000)
    assert result.var["group"].nunique() == 657
    assert_matches(data, "py_ly86_secact4dp", result)


@pytest.mark.parametrize(
    ("name", "group"), [("py_ly86_secact", None), ("r_ly86_secact_ungrouped", False)]
)
def test_ly86_with_downloaded_secact(data, secact, name, group):
    assert_matches(data, name, ly86(data, secact, n_rand=1000, group=group))


def assert_within_sampling_error(result, expected):
    # Of 20,000 draws, the mean has the error 1/√B and the deviation a relative 1/√(2B).
    errors = (result.X - expected["zscore"]) / np.sqrt((1 + result.X**2 / 2) / 20_000)
    assert np.abs(errors).max() < 5
    assert errors.std() < 1.4
    p = result.layers["pvalue"]
    agrees = np.abs(p - expected["pvalue"]) < 5 * np.sqrt(p * (1 - p) / 20_000) + 0.01 * p + 2e-4
    # Below 1e-4 the documented status of p is an extrapolation.
    assert agrees[p >= 1e-4].all()


def test_exact_mode_is_the_limit_of_many_permutations(data, cytosig):
    result = activity.bulk(data / "bulk/GSE147507.diff.gz", signature=cytosig, differential=True)
    assert_within_sampling_error(result, stored(data, "py_gse147507_cytosig_n20000", result))


def test_exact_mode_is_that_limit_with_secact(data, secact):
    result = ly86(data, secact)
    assert_within_sampling_error(result, stored(data, "py_ly86_secact_n20000", result))


@pytest.mark.parametrize("sparse_mode", [True, False])
def test_cells(data, cytosig, sparse_mode):
    result = activity.cells(data / "kang_pbmc", signature=cytosig, sparse_mode=sparse_mode, **PEER)
    assert_matches(data, "py_kang_cells_cytosig", result)


def test_pseudobulk(data, cytosig):
    result = activity.cells(
        data / "kang_pbmc", signature=cytosig, pseudobulk_by="condition", **PEER
    )
    assert_matches(data, "py_kang_pseudobulk_cytosig", result)


def test_twenty_cells_with_secact(data, secact_rounded):
    kang, rows = read_matrix(data / "kang_pbmc"), np.r_[:10, 300:310]
    cells = pd.DataFrame(kang.dense()[rows], kang.obs.index[rows], kang.var.index)
    assert_matches(
        data, "py_kang20_cells_secact4dp", activity.cells(cells, signature=secact_rounded, **PEER)
    )


@pytest.mark.parametrize(("folder", "name"), [("pdac_st", "pdac"), ("visium_mouse", "visium")])
def test_spots(data, cytosig, folder, name):
    result = activity.spots(data / folder, signature=cytosig, **PEER)
    assert_matches(data, f"py_{name}_spots_cytosig", result)


def test_stimulated_cells_rank_type_one_interferon_first(data, cytosig):
    result = activity.cells(data / "kang_pbmc", signature=cytosig)
    assert result.to_df()[result.obs["condition"] == "stim"].mean().idxmax() == "IFN1"


@pytest.mark.parametrize(
    ("level", "most_kurtosis", "low", "high"),
    [
        (0.01, np.inf, 0.62, 1.56),
        (0.001, np.inf, 0.45, 1.42),
        (1e-4, np.inf, 0.38, 4.3),
        (1e-4, 0.1, 0.85, 1.25),
    ],
)
def test_pvalues_follow_a_million_permutations(data, level, most_kurtosis, low, high):
    tails = pd.read_csv(data / "expected/permutation_tails.tsv.gz", sep="\t")
    tails = tails[
        ~tails["case"].str.startswith("ultra") & (tails["excess_kurtosis"] <= most_kurtosis)
    ]
    ratios = (
        johnson_pvalue(*tails[[f"absz_{level:g}", "skewness", "excess_kurtosis"]].to_numpy().T)
        / level
    )
    assert (
        low <= float(f"{ratios.min():.2f}")
        and float(f"{ratios.max():.{2 if high < 2 else 1}f}") <= high
    )
