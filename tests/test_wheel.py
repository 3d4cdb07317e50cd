"""The built wheel, installed in a separate virtual environment and run outside the clone."""

import shutil
import site
import subprocess
import sys
import venv
import zipfile

import numpy as np
import pytest
from gradio_client import handle_file

from benchmarks.serving import connect_client, serve_app
from fusion.registry import NIGHT, TASKS
from tests.images import ROOT, create_aged_file, list_example_files, read_pixels
from tests.kernel_cache import copy_kernel_cache

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def wheel_path(tmp_path_factory):
    """Return a wheel that is built from a temporary copy of the sources."""
    source_directory = tmp_path_factory.mktemp("source")
    output_directory = tmp_path_factory.mktemp("dist")
    shutil.copytree(ROOT / "fusion", source_directory / "fusion", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "requirements.txt", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source_directory)
    build_command = [sys.executable, "-m", "build", "--no-isolation", "--outdir", output_directory, source_directory]
    subprocess.run(build_command, check=True, capture_output=True)
    shutil.rmtree(source_directory)
    [path] = output_directory.glob("*.whl")
    return path


def _install_wheel(wheel_path, environment_directory):
    """Install the wheel in a new virtual environment, and return its site-packages directory."""
    venv.create(environment_directory, symlinks=True)
    [site_packages] = environment_directory.glob("lib/*/site-packages")
    pip_command = [sys.executable, "-m", "pip", "--python", environment_directory / "bin/python"]
    subprocess.run([*pip_command, "install", "--no-deps", "--no-index", wheel_path], check=True, capture_output=True)
    # This exposes the current environment's libraries, but not its editable install, which needs a nested .pth file.
    (site_packages / "dependencies.pth").write_text("\n".join(site.getsitepackages()))
    return site_packages


def test_wheel_contains_every_package_file(wheel_path):
    paths = (path for path in (ROOT / "fusion").rglob("*") if path.is_file() and path.parent.name != "__pycache__")
    with zipfile.ZipFile(wheel_path) as wheel:
        actual = {name for name in wheel.namelist() if name.startswith("fusion/")}
    assert actual == {path.relative_to(ROOT).as_posix() for path in paths}


def test_installed_wheel_fuses_and_serves_bundled_examples(wheel_path, tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)  # It could shadow the installed package with the clone.
    site_packages = _install_wheel(wheel_path, tmp_path / "venv")
    executable = tmp_path / "venv/bin/fusion"

    for task in TASKS:
        files = [site_packages / path.relative_to(ROOT) for path in list_example_files(task)[0]]
        expected = task.prepare_scene(*files).fuse().image
        copy_kernel_cache(site_packages)
        subprocess.run([executable, task.command, *files, "-o", "out.png"], check=True, cwd=tmp_path)
        assert np.array_equal(read_pixels(tmp_path / "out.png", "fused"), expected)

    # The app deletes its own temporary files and those of a killed instance, but not those of other apps.
    other_app_file = create_aged_file(tmp_path / "gradio/another-app/x.png", 9000)
    orphaned_file = create_aged_file(tmp_path / "gradio/lumifuse-killed/x.png", 9000)
    pair = list_example_files(NIGHT)[0]
    with serve_app(tmp_path, program=[executable, "app"]) as (url, _):
        assert not orphaned_file.exists()
        client = connect_client(url, tmp_path)
        result_path, _ = client.predict(*map(handle_file, pair), api_name="/night")
        assert all(name in str(client.config) for name in ("crossing", "glassware", ".workspace"))
    assert list(tmp_path.glob("gradio/**/*.*")) == [other_app_file]
    assert np.array_equal(read_pixels(result_path, "fused"), NIGHT.prepare_scene(*pair).fuse().image)
