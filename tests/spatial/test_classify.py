import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import StratifiedKFold

from assaykit import AssaykitWarning, InputError
from assaykit.spatial import (
    PersistenceImage,
    classify,
    feature_sets,
    features,
    rips,
)
from assaykit.spatial.adjacency import read_adjacent
from assaykit.spatial.simulate import planted_tissues

QUICK = {"a": "tumour", "b": "immune", "models": ["logistic"], "n_shuffles": 3, "views": ()}


@pytest.fixture(scope="module")
def study():
    return planted_tissues(n_patients=24, n_cells=200)


def test_arrangement_is_learnt_where_composition_is_not_in_any_unit(study):
    cells, sheet = study
    cells = cells.drop(cells.query("sample == 'P01_1' and type == 'immune'").index)
    options = QUICK | {"groups": sheet["patient"], "families": ["mixup", "rips_images"]}
    result = classify(cells, sheet["pattern"], resolution=16, **options)
    assert result.headline == ("combined", "logistic")
    assert result.value("auc") > 0.9
    assert result.value("auc", ("composition", "logistic")) < 0.75
    folds = result.predictions.set_index("sample")["fold"]
    assert (folds.groupby(sheet["patient"]).nunique() == 1).all()
    in_pixels = cells.assign(x=cells["x"] / 0.39, y=cells["y"] / 0.39)[::-1]
    again = classify(in_pixels, sheet["pattern"], resolution=16, **options)
    pd.testing.assert_frame_equal(again.predictions, result.predictions, atol=1e-4)


def test_labels_that_are_noise_score_at_chance():
    cells, sheet = planted_tissues(n_patients=100, images_each=1, n_cells=40)
    noise = pd.Series(np.random.default_rng(0).permutation(100) % 2, sheet.index)
    families = ["rips", "mixup_images"]
    result = classify(cells, noise, families=families, resolution=8, per_cell=True, **QUICK)
    assert result.headline == ("selected", "selected")
    assert 0.35 < result.value("auc") < 0.65


def test_image_ranges_never_see_held_out_samples(study, monkeypatch):
    cells, sheet = study
    seen, fit_grid = [], feature_sets.fit_grid

    def recording(bars, **options):
        seen.append(len(bars.missing))
        return fit_grid(bars, **options)

    monkeypatch.setattr(feature_sets, "fit_grid", recording)
    classify(cells, sheet["pattern"], families=["rips_images"], folds=2, resolution=8, **QUICK)
    assert max(seen) == len(sheet) / 2


def test_the_classic_preset_has_the_fixed_images_folds_and_models():
    cells, sheet = planted_tissues(n_patients=10, images_each=1, n_cells=50)
    cells[["x", "y"]] /= 12
    sets = {"a": "tumour", "b": "immune", "preset": "classic"}
    table = features(cells, **sets)
    assert table.filter(like="rips_images").shape == (10, 3 * (100 + 2 * 5000))
    assert table.filter(like="radial.all").columns[[0, -1]].tolist() == [
        *("radial.all.r0", "radial.all.r20")
    ]
    bars = rips(cells.query("sample == 'P02_1' and type == 'tumour'")[["x", "y"]], threshold=10)
    fixed = {"pixel_size": 0.1, "sigma": 0.05}
    for degree, ranges in enumerate([(None, (0, 10)), ((0, 10), (0, 5))]):
        imager = PersistenceImage(birth_range=ranges[0], persistence_range=ranges[1], **fixed)
        found = table.loc["P02_1"].filter(like=f"rips_images.a.h{degree}")
        np.testing.assert_allclose(found, imager.fit_transform([bars[degree]])[0], atol=1e-4)
    result = classify(cells, sheet["pattern"], families=["rips_images"], views=(), **sets)
    splits = StratifiedKFold(5, shuffle=True, random_state=42).split(sheet, sheet["pattern"])
    for fold, (_, test) in enumerate(splits):
        assert (result.folds[0, test] == fold).all()
    assert {model for _, model in result.fitted} == {
        *("linear_svm", "rbf_svm_0.5", "rbf_svm_1", "rbf_svm_2", "forest")
    }


@pytest.mark.parametrize(
    "text",
    [
        "phase_a,phase_b\n0,1\n1,10\n",
        "0,1\n1,10\n",
        "a;b;counts\n0;1;1\n0;10;0\n1;10;1\n7;1;1\n",
        ",0,1,10\n0,0,1,0\n1,1,0,1\n10,0,1,0\n",
        "phase,0.0,1.0,1e1,\n0,NA,1,0,\n1,1,NA,1.0,\n10,0,1,NA,\n",
        "phase,0,1,10,7\n0,-,x,,\n1,x,-,x,\n10,,x,-,x\nTotal,1,2,1,1\n",
        '"","a","b"\n"1",0,1\n"2",1,10\n',
    ],
)
def test_adjacency_tables_in_every_form(tmp_path, text):
    (tmp_path / "adjacent.csv").write_text(text)
    pairs = read_adjacent(tmp_path / "adjacent.csv", ["0", "1", "10"])
    assert {frozenset(pair) for pair in pairs} == {frozenset("01"), frozenset(["1", "10"])}
    with pytest.raises(InputError, match="two of the classes"):
        read_adjacent(tmp_path / "adjacent.csv", ["p", "q"])


def test_a_square_adjacency_table_is_never_read_as_a_list(tmp_path):
    (tmp_path / "adjacent.csv").write_text(",a,b,c\na,0,1,0\nb,0,0,1\nc,0,0,0\n")
    assert read_adjacent(tmp_path / "adjacent.csv", ["a", "b", "c"]) == [("a", "b"), ("b", "c")]
    (tmp_path / "adjacent.csv").write_text("phase,1,2,3\n1,0,1,0\n2,1,0,0.5\n3,0,1,0\n")
    with pytest.raises(InputError, match=r"'0\.5' for '2' and '3'"):
        read_adjacent(tmp_path / "adjacent.csv", ["1", "2", "3"])


def test_the_published_phases_and_tumour_patterns_are_recovered(shared):
    folder = shared / "spatial"
    phases = pd.read_csv(folder / "adhesion_samples.csv.gz", index_col="sample")["phase"]
    adjacent = read_adjacent(folder / "adhesion_phase_adjacency.csv.gz", set(phases.astype(str)))
    assert len(adjacent) == 27
    quick = {"models": ["linear_svm"], "views": ()}
    result = classify(folder / "adhesion_cells.parquet", phases, families=["radial"], **quick)
    assert result.value("accuracy") > 0.83
    cells = pd.read_parquet(folder / "tnbc_cells.parquet")
    sets = {"type_column": "compartment", "a": "tumor", "b": "immune", "families": ["scalars"]}
    result = classify(cells, cells.groupby("sample")["outcome"].first(), **sets, **quick)
    assert result.value("auc") > 0.95


def test_a_patient_column_keeps_patients_in_one_fold_unasked(study):
    cells, sheet = study
    cells = cells.join(sheet, on="sample").rename(columns={"patient": "Patient.ID"})
    options = QUICK | {"families": ["scalars"], "models": "linear_svm"}
    folds = classify(cells, "pattern", **options).predictions.set_index("sample")["fold"]
    assert (folds.groupby(sheet["patient"]).nunique() == 1).all()
    assert classify(cells, sheet["pattern"].to_dict(), groups="none", **options).groups is None


def test_rare_pairs_do_not_hide_a_difference(study):
    cells, sheet = study
    cells = cells[(cells["type"] != "stroma") | (cells["sample"] < "P05")]
    options = {"pairs": "all", "models": "linear_svm", "n_shuffles": 3, "views": ()}
    assert classify(cells, sheet["pattern"], groups=sheet["patient"], **options).value("auc") > 0.9


def test_many_batches_of_one_class_each_are_held_out_whole(study):
    cells, sheet = study
    number = pd.Series(pd.factorize(sheet["patient"])[0], sheet.index)
    batches = (number // 4 * 2 + number % 2).rename("run")
    options = {"groups": sheet["patient"], "batches": batches, "families": ["scalars"], **QUICK}
    with pytest.warns(AssaykitWarning) as raised:
        result = classify(cells, sheet["pattern"], **options)
    assert any("held out whole" in str(warning.message) for warning in raised)
    assert (pd.Series(result.folds[0], sheet.index).groupby(batches).nunique() == 1).all()


def test_recognising_a_batch_earns_nothing():
    cells, sheet = planted_tissues(n_patients=48, images_each=1, n_cells=200)
    # The batches differ in pattern, and the label is the batch's in three patients of four.
    labels = (sheet["pattern"] == "mixed") ^ (np.arange(48) >= 36)
    cells = cells.assign(Batch=cells["sample"].map(sheet["pattern"]))
    options = QUICK | {"families": ["mixup"]}
    within, pooled = (classify(cells, labels, batches=given, **options) for given in (None, "none"))
    assert within.value("auc") < pooled.value("auc") - 0.1
    with pytest.raises(InputError, match="--batch none"):
        classify(cells, sheet["pattern"] == "mixed", **options)
