import pytest


@pytest.fixture
def run_fusion(command, tmp_path, monkeypatch):
    """Return a function that runs a `fusion` command line in `tmp_path`, and returns its exit status and output."""
    monkeypatch.chdir(tmp_path)
    return lambda line: command(*line.split())
