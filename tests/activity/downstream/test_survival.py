import numpy as np
import pandas as pd
import pytest
from scipy import stats

from assaykit import InputError
from assaykit.activity import survival
from assaykit.notices import AssaykitWarning
from tests.activity.downstream.tissues import at_most_chance


def test_planted_hazards_are_recovered(cohort):
    table = survival(cohort.scores, covariates=["age", "sex"]).table
    called = table[table["padj"] < 0.05]
    assert dict(zip(called["protein"], np.sign(called["z"]), strict=True)) == cohort.planted
    assert (abs(abs(called["coef"]) - 0.7 / called["sd"]) < 3 * called["se"]).all()


def test_shuffled_outcomes_are_calibrated(cohort):
    rng, obs = np.random.default_rng(0), cohort.counts.obs
    sheets = [obs.iloc[rng.permutation(len(obs))].set_axis(obs.index) for _ in range(20)]
    tables = [survival(cohort.scores, sheet, covariates="age").table for sheet in sheets]
    assert at_most_chance(pd.concat(tables)["pvalue"])


def test_curves_match_scipy(cohort):
    curves = survival(cohort.scores, proteins="protein2").curves
    values = cohort.scores.to_df()["PROTEIN2"]
    high = cohort.counts.obs[values > values.median()]
    data = stats.CensoredData.right_censored(high["time"], high["event"] == 0)
    curve = curves[curves["activity"] == "high"]
    assert set(curves["protein"]) == {"PROTEIN2"}
    np.testing.assert_allclose(curve["survival"], stats.ecdf(data).sf.evaluate(curve["time"]))


@pytest.mark.parametrize(
    ("names", "event_value"),
    [(["Alive", "Dead"], None), (["0:LIVING", "1:DECEASED"], None), ([1, 2], "2")],
)
def test_codings_of_events_agree(cohort, names, event_value):
    sheet = cohort.counts.obs[::-1].assign(event=lambda obs: np.take(names, obs["event"]))
    found = survival(cohort.scores.to_df(), sheet, event_value=event_value)
    pd.testing.assert_series_equal(found.table["z"], survival(cohort.scores).table["z"])


def test_a_patients_samples_count_once(cohort):
    values, obs = cohort.scores.to_df(), cohort.counts.obs.assign(patient=lambda obs: obs.index)
    twice = [pd.concat([table, table.add_suffix("b", axis=0)]) for table in (values, obs)]
    twice[1]["tissue"] = np.repeat(["tumour", "normal"], len(obs))
    with pytest.raises(InputError, match="150 patients have several .* differ in 'tissue'"):
        survival(*twice)
    pd.testing.assert_frame_equal(survival(*twice, average=True).table, survival(values, obs).table)
    assert len(survival(*twice, by="tissue").table) == 60
    twice[1].loc["T002b", "time"] += 1
    with pytest.raises(InputError, match="T002b, column 'time'"):
        survival(*twice, average=True)


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("time", "", "T007, column 'time' is missing"),
        ("time", "-3", "T007, column 'time' is negative"),
        ("event", "", "T007, column 'event' is blank"),
        ("event", "NA", "T007, column 'event' is missing"),
        ("event", "2", "T007, column 'event' holds '2'"),
        ("age", "NA", "T007, column 'age'"),
    ],
)
def test_bad_cells_are_named(cohort, column, value, message):
    sheet = cohort.counts.obs.astype(str)
    sheet.loc["T007", column] = value
    with pytest.raises(InputError, match=message):
        survival(cohort.scores, sheet, covariates="age")


def test_missing_columns_and_events_are_named(cohort):
    with pytest.raises(InputError, match="no column 'time'"):
        survival(cohort.scores.to_df(), cohort.counts.obs.drop(columns="time"))
    with pytest.raises(InputError, match="marks 0 events"):
        survival(cohort.scores, cohort.counts.obs.assign(event=0))


def test_tcga_barcodes_meet_a_sheet_of_patients(cohort):
    patients = [f"TCGA-AB-{number:04}" for number in range(len(cohort.counts))]
    values = cohort.scores.to_df().set_axis([f"{patient}-01A" for patient in patients])
    sheet = cohort.counts.obs.assign(patient=patients).reset_index(drop=True)[::-1]
    pd.testing.assert_series_equal(
        survival(values, sheet).table["z"], survival(cohort.scores).table["z"]
    )
    normals = values[::-1].set_axis([f"{patient}-11A" for patient in patients])
    with pytest.warns(AssaykitWarning, match="normal tissue: 150"):
        later = normals[:9].rename(index=lambda name: name.replace("-11A", "-06A"))
        aliquots = values[:9].add_suffix("-02R", axis=0)
        mixed = survival(pd.concat([normals, later, values, aliquots]), sheet)
    pd.testing.assert_frame_equal(mixed.table, survival(values, sheet).table)
    assert len(survival(pd.concat([normals, values]), sheet, by="class").table) == 60
