import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from assaykit import AssaykitWarning, InputError
from assaykit.epistasis import convert, fit, read_parameters, read_variants, read_wildtypes

SHAPE = {"theta_scale": 7.4, "theta_bias": -3.4}


def old_form(table, wildtypes, reference, variants, beta0):
    """θ_scale·σ(β0_d + x·(β + Δ_d)) + θ_bias, from each variant's full sequence."""
    effects = {c: (table["beta"] + table.get(f"shift_{c}", 0)).to_dict() for c in wildtypes}
    scores = []
    for condition, text in zip(variants["condition"], variants["aa_substitutions"], strict=True):
        letters = wildtypes[condition] | {token[1:-1]: token[-1] for token in text.split()}
        names = (f"{wildtypes[reference][site]}{site}{new}" for site, new in letters.items())
        latent = beta0[condition] + sum(effects[condition].get(name, 0) for name in names)
        scores.append(SHAPE["theta_scale"] * expit(latent) + SHAPE["theta_bias"])
    return np.array(scores)


@pytest.fixture(scope="module")
def table(scan):
    return scan.truth * 0 + np.random.default_rng(0).normal(size=scan.truth.shape)


def test_both_forms_agree_on_random_parameters_and_after_the_files(scan, table, tmp_path):
    beta0, variants = {"ref": 0.3, "b": -0.8, "c": 1.1}, scan.variants.iloc[::9]
    done = convert(
        table, reference="ref", beta0=beta0, variants=variants, wildtypes=scan.wildtypes, **SHAPE
    )
    letters = {c: {str(i): x for i, x in enumerate(w, 1)} for c, w in scan.wildtypes.items()}
    expected = old_form(table, letters, "ref", variants, beta0)
    with pytest.warns(AssaykitWarning, match="lose D_d"):
        assert done.save(tmp_path) <= 1e-12
    for model in (done.model, read_parameters(tmp_path)):
        np.testing.assert_allclose(model.predict(variants), expected, atol=1e-12, rtol=0)
    assert done.conditions["gap"].max() <= 1e-12
    assert done.conditions.set_index("condition")["beta0"].to_dict() == pytest.approx(beta0)
    steps = done.example.set_index("step")["value"]
    assert steps["φ"] == pytest.approx(steps.filter(regex="^It |^φ_wt").sum())
    assert steps["Current form: their sum"] == pytest.approx(steps.filter(like="0.4.0").item())


def test_calibration_puts_the_wildtype_at_zero(scan, table, tmp_path):
    done = convert(
        table, reference="ref", phi_wt=-0.4, variants=scan.variants, calibrate=True, **SHAPE
    )
    done.save(tmp_path)
    assert done.theta_bias == pytest.approx(-2.969711315, abs=1e-9)
    assert done.conditions["gap"].max() <= 1e-12 and not done.conditions["D_d"].any()
    latent = pd.read_csv(tmp_path / "main_params_latent.csv")
    assert list(latent) == [
        "condition",
        "beta0",
        "logtheta",
        "is_reference",
        "phi_wt",
        "D_d_raw_bias",
    ]
    assert latent["is_reference"].tolist() == [True, False, False]
    np.testing.assert_allclose(latent["D_d_raw_bias"], -0.430288685, atol=1e-9)
    values = pd.read_csv(tmp_path / "main_params_global.csv", index_col="parameter")["value"]
    assert float(values["theta_bias_calibrated"]) == pytest.approx(done.theta_bias)
    assert read_parameters(tmp_path).predict([""], condition="b") == 0


def test_a_fit_starts_exactly_at_the_files(scan, table, tmp_path):
    done = convert(
        table, reference="ref", phi_wt=-0.4, variants=scan.variants, calibrate=True, **SHAPE
    )
    done.save(tmp_path)
    start = fit(
        scan.variants,
        reference="ref",
        lasso=0,
        ridge=0,
        alpha=7.4,
        init=read_parameters(tmp_path),
        max_sweeps=0,
    )
    np.testing.assert_allclose(
        start.conditions["loss"], done.conditions["huber_current"], rtol=2e-3
    )


def test_one_fit_is_picked_from_a_stacked_table():
    rows = [
        ("A1C", name, lasso, beta)
        for beta, (name, lasso) in enumerate([("rep-1", 0), ("rep-2", 0), ("rep-2", 4e-5)])
    ]
    stacked = pd.DataFrame(
        rows, columns=["mutation", "dataset_name", "scale_coeff_lasso_shift", "beta"]
    )
    options = {"reference": "a", "phi_wt": 0, **SHAPE}
    assert (
        convert(stacked, dataset="rep-2", lasso=4e-5, **options).model.mutations["beta"].item() == 2
    )
    with pytest.raises(InputError, match="--lasso"):
        convert(stacked, dataset="rep-2", **options)
    with pytest.raises(InputError, match="no fit with dataset 'rep-3'"):
        convert(stacked, dataset="rep-3", **options)


def test_a_wrong_reference_or_missing_wildtype_is_refused(scan, table):
    with pytest.raises(InputError, match="not its reference"):
        convert(table, reference="b", phi_wt=0, variants=scan.variants, **SHAPE)
    with pytest.raises(InputError, match="--wildtypes"):
        convert(table, reference="ref", phi_wt=0, **SHAPE)


def test_incomplete_files_are_refused(scan, table, tmp_path):
    convert(table, reference="ref", phi_wt=0, wildtypes=scan.wildtypes, **SHAPE).save(tmp_path)
    path = tmp_path / "main_params_beta.csv"
    path.write_text("".join(path.read_text().splitlines(keepends=True)[:-1]))
    with pytest.raises(InputError, match=r"0 rows for .* in 'c'"):
        read_parameters(tmp_path)


def test_both_forms_agree_on_the_published_spike_parameters(data, tmp_path):
    path, wildtypes = (
        data / "spike_mutations_df_2023.csv.gz",
        read_wildtypes(data / "spike_site_wildtypes.csv.gz"),
    )
    variants = read_variants(data / "sim3_scores.csv.gz").iloc[::300]
    options = {"dataset": "1", "reference": "Omicron_BA1", "phi_wt": -0.4, **SHAPE}
    done = convert(path, variants=variants, wildtypes=wildtypes, **options)
    assert done.save(tmp_path) <= 1e-12 and len(done.variants) > 250
    table = pd.read_csv(path, index_col=0).rename(columns=lambda name: name.removeprefix("1_"))
    beta0 = done.conditions.set_index("condition")["beta0"]
    expected = old_form(table, wildtypes, "Omicron_BA1", done.variants, beta0)
    np.testing.assert_allclose(
        read_parameters(tmp_path).predict(done.variants), expected, atol=1e-12, rtol=0
    )


def test_headers_and_wildtypes_in_another_case_give_the_same_model(scan):
    shape = {"reference": "ref", "theta_scale": 6, "theta_bias": -3, "phi_wt": 0.5}
    clean = convert(scan.truth, wildtypes=scan.wildtypes, **shape)
    wildtypes = {name.upper(): letters for name, letters in scan.wildtypes.items()}
    typed = convert(
        scan.truth.rename(columns=str.capitalize),
        wildtypes=wildtypes | {"Remarks": {"1": "checked"}},
        **shape,
    )
    pd.testing.assert_frame_equal(typed.model.mutations, clean.model.mutations)
    pd.testing.assert_frame_equal(typed.conditions, clean.conditions)
