import pytest

from assaykit.activity import simulate


@pytest.fixture(scope="session")
def table():
    return simulate.signatures()


@pytest.fixture
def samples():
    return simulate.bulk_study(patients=4).data


@pytest.fixture
def blood():
    return simulate.cell_study(cells=120).data


@pytest.fixture
def slide():
    return simulate.tissue_study(side=8).data
