import pytest

from assaykit.epistasis import fit, simulate_scan


@pytest.fixture(scope="session")
def scan():
    return simulate_scan(n_sites=12, n_variants=2500, conditions=("ref", "b", "c"), seed=1)


@pytest.fixture(scope="session")
def given():
    """Settings that leave nothing to search for."""
    return {"reference": "ref", "lasso": 1e-3, "ridge": 1e-7, "alpha": 6}


@pytest.fixture(scope="session")
def model(scan, given):
    return fit(scan.variants, **given)


@pytest.fixture(scope="session")
def data(shared):
    return shared / "epistasis"
