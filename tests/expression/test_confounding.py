import numpy as np
import pandas as pd
import pytest

from assaykit import AssaykitWarning, InputError
from assaykit.expression import combat, label_retention
from assaykit.expression.confounding import check_label
from assaykit.expression.simulate import simulate_study


@pytest.mark.parametrize("covariates", [None, ["age"], ["label"]])
def test_retention_predicts_what_combat_leaves_of_a_planted_difference(covariates):
    study = simulate_study(2000, 100, case_share=0.5, imbalance=0.35, affected=1, batch_scale=0)
    sheet = study.samples
    kept = sheet[covariates] if covariates else None
    corrected = combat(study.expression, sheet["batch"], covariates=kept, mean_only=True)
    gap = corrected.groupby(sheet["label"]).mean().diff().iloc[1]
    predicted = label_retention(sheet["label"], sheet["batch"], covariates=kept)
    assert predicted.tolist() == pytest.approx(
        [gap @ study.effects / (study.effects**2).sum()] * 2, abs=0.03
    )


def test_nested_batches_are_stopped_unless_corrected_within_cohorts():
    batch = pd.Series(np.repeat(list("abcd"), 10), name="site")
    cohort = pd.Series(np.repeat(["lung", "skin"], 20), name="tissue")
    with pytest.raises(InputError, match=r"'site' all but determines .*'tissue'.*--within"):
        check_label(cohort, batch)
    with pytest.warns(AssaykitWarning, match="removes up to 100%"):
        check_label(cohort, batch, allow=True)
    assert check_label(cohort, batch, within=cohort).tolist() == [1, 1]


def test_one_class_in_a_batch_of_its_own_is_enough_to_stop():
    labels = pd.Series(list("ab") * 20 + ["c"] * 10, name="label")
    with pytest.raises(InputError, match="sets 'c' apart"):
        check_label(labels, pd.Series(np.repeat(list("vwxyz"), 10), name="site"))
