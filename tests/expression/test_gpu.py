"""ComBat's CuPy path equals the CPU's."""

import numpy as np
import pytest

from assaykit.expression import combat, values
from assaykit.expression.simulate import simulate_study


@pytest.mark.parametrize(("parametric", "order"), [(True, "C"), (False, "F")])
def test_combat(any_gpu, monkeypatch, parametric, order):
    study = simulate_study(60, 80, n_batches=3, dtype="float64")
    given, sheet = study.expression.to_numpy().copy(order), study.samples
    given[::9, ::5] = np.nan
    options = {"batch": sheet["batch"], "covariates": sheet["age"], "parametric": parametric}
    expected = combat(given, backend="numpy", **options)
    monkeypatch.setattr(values, "BLOCK_VALUES", 2 * 80)
    np.testing.assert_allclose(combat(given, backend="cupy", **options), expected, atol=1e-10)
