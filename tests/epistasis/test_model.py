import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import assaykit
from assaykit import AssaykitWarning, InputError
from assaykit.epistasis import Model, fit
from assaykit.io.saved import read_model


def test_predictions_equal_a_plain_sum_over_full_sequences(scan, model):
    variants = scan.variants.iloc[::37]
    table, curves = model.mutations, model.conditions.set_index("condition")
    expected = []
    for condition, text in zip(variants["condition"], variants["aa_substitutions"], strict=True):
        letters = dict(enumerate(scan.wildtypes[condition], 1))
        letters |= {int(token[1:-1]): token[-1] for token in text.split()}
        pairs = zip(scan.wildtypes["ref"], letters.items(), strict=True)
        names = [f"{old}{site}{new}" for old, (site, new) in pairs if old != new]
        effects = table["beta"] + table.get(f"shift_{condition}", 0 * table["beta"]).fillna(0)
        curve = curves.loc[condition]
        latent = curve["beta0"] + effects[names].sum()
        expected.append(curve["alpha"] * (expit(latent) - expit(curve["wildtype_latent"])))
    np.testing.assert_allclose(model.predict(variants), expected, atol=1e-12)


def test_what_the_data_cannot_show_is_missing(scan, given):
    ref, own = scan.wildtypes["ref"], scan.wildtypes["b"]
    differs = next(i for i in range(12) if ref[i] != own[i])
    same = next(i for i in range(12) if ref[i] == own[i] == scan.wildtypes["c"][i])
    reversion = f"{own[differs]}{differs + 1}{ref[differs]}"
    stop, gap = (f"{ref[same]}{same + 1}{letter}" for letter in "*-")
    has = scan.variants["aa_substitutions"].map(
        lambda text: bool({reversion, stop} & {*text.split()})
    )
    variants = scan.variants[~(has & (scan.variants["condition"] == "b"))]
    model = fit(variants, **given | {"lasso": 0})
    table, columns = model.mutations, ["shift_b", "debiased_shift_b", "se_b", "q_b"]
    hidden = (table["site"] == str(differs + 1)) | (table.index == stop)
    assert table.loc[hidden, columns].isna().all(axis=None)
    assert (
        table.loc[~hidden & (table["times_seen_b"] > 0) & (table["times_seen_ref"] > 0), columns]
        .notna()
        .all(axis=None)
    )
    with pytest.warns(AssaykitWarning, match="2 of 3 variants have no prediction"):
        borrowed, *unknown = model.predict([stop, gap, "A999C"], condition="b")
    assert borrowed < -2 and np.isnan(unknown).all()
    assert table.loc[stop, "predicted_score_b"] == pytest.approx(borrowed)


def test_new_variants_must_fit_the_model(scan, model):
    wrong = "W" if scan.wildtypes["b"][0] != "W" else "A"
    with pytest.raises(InputError, match=r"row 2\b.*wildtype of 'b'"):
        model.predict(["", f"{wrong}1*"], condition="b")
    with pytest.raises(InputError, match="no condition 'd'"):
        model.predict([""], condition="d")
    with pytest.raises(InputError, match="which condition"):
        model.predict([""])
    assert model.predict([], condition="b").shape == (0,)


def test_a_saved_model_loads_unchanged(scan, tmp_path):
    variants = scan.variants.assign(replicate=scan.variants.index % 2)
    model = fit(variants, reference="ref", folds=1, floor=-3.5)
    model.save(tmp_path / "model")
    again = assaykit.load(tmp_path / "model")
    np.testing.assert_array_equal(again.predict(variants), model.predict(variants))
    for name in (
        "mutations",
        "replicate_mutations",
        "conditions",
        "selection",
        "traces",
        "agreement",
    ):
        pd.testing.assert_frame_equal(
            getattr(again, name), getattr(model, name), check_dtype=False, check_index_type=False
        )
    assert (again.objective, again.settings) == (model.objective, model.settings)
    assert set(model.figures()) - set(again.figures()) == {
        "Global epistasis",
        "Observed against predicted",
    }
    saved = read_model(tmp_path / "model")
    del saved.arrays["0_effects"]
    with pytest.raises(InputError, match="damaged"):
        Model.from_saved(saved)


def test_tables_of_shifts_and_sites_agree_with_the_mutations(model):
    table = model.mutations
    assert len(model.calls()) == (table[["q_b", "q_c"]] < 0.05).sum().sum() > 0
    assert model.sites()["calls_b"].sum() == (table["q_b"] < 0.05).sum()
    common = model.shifts(min_times_seen=20)
    assert 0 < len(common) < len(model.shifts())
    assert common[["times_seen", "times_seen_reference"]].min(axis=None) >= 20


def test_heat_maps_hold_each_value_at_its_site_and_letter(model):
    trace = model.figures()["Shifts in b"].traces[0]
    grid = pd.DataFrame(trace["z"], trace["y"], trace["x"])
    call = model.calls().query("condition == 'b'").iloc[0]
    assert grid.loc[call["mutant"], call["site"]] == call["shift"]
    assert grid.count().sum() == model.mutations["shift_b"].count()
