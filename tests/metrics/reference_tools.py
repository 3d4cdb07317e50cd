"""Access to the independent scorers next to FUSION_DATA, which are not in this repository."""

import importlib

import pytest


def import_reference_tool(data_directory, name, monkeypatch):
    """Return the module of the scorer `name`, which may import its siblings. Skip the test if it does not exist."""
    path = data_directory.parent / "tools" / f"{name}.py"
    if not path.exists():
        pytest.skip(f"the independent scorer {path} does not exist")
    monkeypatch.syspath_prepend(path.parent)
    monkeypatch.setattr("sys.dont_write_bytecode", True)
    return importlib.import_module(name)
