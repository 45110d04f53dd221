import importlib.util
import os
import re
import shutil
from pathlib import Path

import pytest
from hypothesis import settings

from assaykit.cli import main
from assaykit.errors import MissingExtraError

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

# Parallel test processes already fill the cores, and idle BLAS threads spin.
if os.environ.get("PYTEST_XDIST_WORKER"):
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")

SHARED_DATA = Path(__file__).parents[1] / "shared" / "data"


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


@pytest.fixture
def any_gpu(monkeypatch):
    """Make the cupy backend work: on the GPU where there is one, and otherwise on a stand-in."""
    from assaykit.compute.backend import get_backend
    from tests import stand_in

    if not get_backend("auto").is_gpu:
        stand_in.install(monkeypatch)


@pytest.fixture
def cli(capsys):
    """Run the real entry point; return what it printed, having checked its exit status."""

    def run(*words, status=0):
        returned = main([*words, "--debug"] if status == 0 and "--out" in words else words)
        printed = capsys.readouterr()
        assert returned == status, printed.err
        return printed.out + printed.err

    return run


@pytest.fixture(scope="session")
def cluster():
    """The address of a real Dask scheduler on loopback, with two worker processes."""
    distributed = pytest.importorskip("distributed")
    with distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as local:
        yield local.scheduler_address


def pytest_ignore_collect(collection_path):
    """Doctests are collected by import, which a module built on PyTorch needs it for."""
    if collection_path.suffix == ".py" and "src" in collection_path.parts:
        needs_torch = re.search(r"^(import|from) torch", collection_path.read_text("utf-8"), re.M)
        return True if needs_torch and not importlib.util.find_spec("torch") else None
    return None


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    try:
        return (yield)
    except Exception as error:
        cause = getattr(error, "exc_info", (None, error))[1]  # A doctest wraps its exception.
        if isinstance(cause, MissingExtraError):
            pytest.skip(str(cause))
        raise


@pytest.fixture
def browse():
    """Open a report in offline Chromium and draw it. Errors, requests and injected markup fail."""
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        pytest.skip("needs Chromium on the PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
        context = playwright.chromium.launch(executable_path=chromium, args=quiet).new_context(
            offline=True
        )
        context.set_default_timeout(120_000)

        def opened(path):
            page, problems = context.new_page(), []
            page.on("console", lambda line: line.type == "error" and problems.append(line.text))
            page.on("pageerror", lambda error: problems.append(str(error)))
            page.on(
                "request",
                lambda sent: (
                    sent.url.startswith(("file:", "data:", "blob:")) or problems.append(sent.url)
                ),
            )
            page.goto(Path(path).resolve().as_uri())
            page.evaluate("drawAll().then(() => null)")
            assert problems == []
            assert page.locator("img, svg a, main script").count() == 0
            return page

        yield opened
