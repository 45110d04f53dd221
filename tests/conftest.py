from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def shared():
    """The folder of real inputs and peers' outputs, which may not be redistributed."""
    if not SHARED_DATA.is_dir():
        pytest.skip("the real data sets are not beside this checkout, in ../shared/data")
    return SHARED_DATA


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ASSAYKIT_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def gpu():
    from assaykit.compute.backend import get_backend

    if not get_backend("auto").is_gpu:
        pytest.skip("needs CuPy and a GPU")
