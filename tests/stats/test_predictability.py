import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from assaykit.stats.predictability import predictability


@pytest.mark.parametrize("share", [0.5, 0.05])
def test_it_follows_the_auc_however_rare_the_class(share):
    random = np.random.default_rng(0)
    ill = pd.Series(random.random(4000) < share)
    parts = pd.DataFrame(random.normal(size=(4000, 2))).add(ill, axis=0)
    expected = 2 * roc_auc_score(ill, parts.sum(axis=1)) - 1
    assert predictability(parts, ill) == pytest.approx(expected, abs=0.04)


def test_chance_fits_count_for_nothing():
    random = np.random.default_rng(0)
    sheet = pd.DataFrame({"site": random.choice(list("abcdefghij"), 30), "name": range(30)})
    ill = pd.Series(random.random(30) < 0.3)
    for columns in (sheet, sheet.astype(str), sheet[[]], sheet.assign(site="a", name=1)):
        assert predictability(columns, ill) == 0
