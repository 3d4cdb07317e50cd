import gc
import os
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

from fusion.runtime import pause_garbage_collection
from tests.hub.standin import StandIn

# The Hub's client reads these when it is imported. No test, nor any process that one starts, reaches the real Hub.
HUB = StandIn()
HOME = tempfile.TemporaryDirectory()
os.environ |= {"HF_ENDPOINT": HUB.url, "HF_HOME": HOME.name, "HF_HUB_CACHE": f"{HOME.name}/hub", "HF_TOKEN": "write"}
os.environ |= {"HF_HUB_DISABLE_XET": "1", "HF_HUB_OFFLINE": "0", "HF_HUB_DISABLE_TELEMETRY": "1"}
os.environ |= {"HF_HUB_ETAG_TIMEOUT": "10", "FUSION_EXAMPLES": f"{HOME.name}/examples", "FUSION_READ_TOKEN": ""}
if "PYTEST_XDIST_WORKER" in os.environ:  # PyTorch's idle threads would spin on another worker's core.
    os.environ |= {"OMP_NUM_THREADS": "1", "OMP_WAIT_POLICY": "PASSIVE"}

settings.register_profile("quick", max_examples=25, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Import the test modules without garbage collection, which would take up to a quarter of the time."""
    with pause_garbage_collection():
        return (yield)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Mark the tests that use real data or the browser, and count both as slow."""
    for item in items:
        if "data" in item.fixturenames and "data" not in getattr(getattr(item, "callspec", None), "params", ()):
            item.add_marker("real_data")
        if "browser" in item.fixturenames:
            item.add_marker("browser")
        if item.get_closest_marker("real_data") or item.get_closest_marker("browser"):
            item.add_marker("slow")


@pytest.fixture(scope="module", autouse=True)
def freeze_long_lived_objects():
    """Exclude imported modules from garbage collection, which takes up to a second and follows each training stage."""
    gc.collect()
    gc.freeze()


@pytest.fixture(autouse=True)
def bundled_weights(monkeypatch):
    monkeypatch.delenv("FUSION_WEIGHTS", raising=False)


@pytest.fixture
def standin(tmp_path, monkeypatch):
    """An empty Hub on loopback, and an empty cache."""
    from huggingface_hub import constants

    from fusion.hub.origins import pull_cached_weights

    assert HUB.url == constants.ENDPOINT
    assert HUB.url.startswith("http://127.0.0.1:")
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "cache"))
    pull_cached_weights.cache_clear()
    HUB.reset()
    return HUB


@pytest.fixture
def command(capsys):
    """Return a function that runs `fusion` in this process, and returns its exit status and output."""
    from fusion.cli import main

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main(list(map(str, arguments)))
        return stop.value.code, "".join(capsys.readouterr())

    return run


@pytest.fixture(scope="session")
def data():
    """The real data sets, laid out as docs/code.md says."""
    if not os.environ.get("FUSION_DATA"):
        pytest.skip("set FUSION_DATA to test on real pairs")
    return Path(os.environ["FUSION_DATA"])
