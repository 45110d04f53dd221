import pytest

from assaykit.activity.downstream import simulate


@pytest.fixture(scope="session")
def cohort():
    return simulate.cohort()


@pytest.fixture(scope="session")
def niches():
    return simulate.niches()


@pytest.fixture(scope="session")
def contacts():
    return simulate.contacts()


@pytest.fixture(scope="session")
def crosstalk():
    return simulate.crosstalk()
