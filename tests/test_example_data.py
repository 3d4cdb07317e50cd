"""The example manifests, and `fusion examples` and `fusion deploy` against stand-ins on loopback."""

import csv
import hashlib
import threading
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import av
import numpy as np
import pytest

from fusion.example_data import RENDERED_DIRECTORY, real
from fusion.example_data.real import EXAMPLE_COLLECTIONS
from fusion.example_data.rendered import RENDERED_CREDIT, RENDERED_EXAMPLES
from fusion.example_data.specs import ExampleCollection, RemoteFile
from fusion.io.writing import encode_image, write_bytes
from fusion.publishing import space_examples
from fusion.registry import NIGHT
from fusion.ui import examples
from fusion.ui.service import FusionService
from fusion.video.reader import VideoFile
from tests.images import for_each_task, load_small_pair, read_pixels

DEPLOY_ARGUMENTS = ("deploy", "me/app", "--weights", "me/weights", "--public")
DEPLOYED_PREFIX = "fusion/examples/real/"
FRAME_RATE = 30
M3SVD, LLVIP, ROADSCENE, SONY = EXAMPLE_COLLECTIONS


def _write_video(path):
    """Write 9 s in M3SVD's format. Frame i has the gray level i, up to 255."""
    with av.open(path, "w") as container:
        options = {"g": "12", "qmax": "2", "sc_threshold": "1000000000"}
        stream = container.add_stream("mpeg4", FRAME_RATE, options, width=64, height=48)
        for index in range(9 * FRAME_RATE):
            pixels = np.full((48, 64, 3), min(index, 255), np.uint8)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
        container.mux(stream.encode())


@pytest.fixture
def download_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("FUSION_EXAMPLES", str(tmp_path / "downloads"))
    return tmp_path / "downloads"


@pytest.fixture
def mirror(tmp_path, download_directory):
    """Serve `tmp_path` on loopback, and yield its URL."""
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture
def downloads(mirror, download_directory, command, tmp_path, monkeypatch):
    """Run `fusion examples` on the real manifest, with generated files and their checksums. Return the directory."""
    _write_video(tmp_path / "video.mp4")
    images = dict(zip(NIGHT.roles, load_small_pair(NIGHT), strict=True))

    def generate_file(collection, local_path, remote_path):
        if local_path == collection.license_path:
            content = f"The license of {collection.repo}".encode()
        elif local_path.endswith(".mp4"):
            content = (tmp_path / "video.mp4").read_bytes()
        else:
            content = encode_image(images["infrared" if "infrared" in local_path else "visible"], local_path[-4:])
        write_bytes(tmp_path / collection.repo / collection.commit / remote_path, content)
        return RemoteFile(remote_path, hashlib.sha256(content).hexdigest())

    collections = [
        replace(each, files={path: generate_file(each, path, file.path) for path, file in each.files.items()})
        for each in EXAMPLE_COLLECTIONS
    ]
    for module in real, examples, space_examples:
        monkeypatch.setattr(module, "EXAMPLE_COLLECTIONS", collections)
    status, output = command("examples", "--mirror", mirror)
    assert status == 0
    assert all(collection.credit in output for collection in collections)
    return download_directory


def _find_examples(task):
    return examples.find_examples(None, FusionService(task, "fast", None))


def _list_paths(specs):
    return {path for spec in specs for path in spec.paths}


def _get_deployed_examples(standin):
    files = standin.spaces["me/app"].files
    return {path.removeprefix(DEPLOYED_PREFIX): files[path] for path in files if path.startswith(DEPLOYED_PREFIX)}


def test_manifest_lists_every_bundled_file():
    paths = {path for path in RENDERED_DIRECTORY.rglob("*") if path.is_file()}
    assert paths == {RENDERED_DIRECTORY / path for path in _list_paths(RENDERED_EXAMPLES)}


@pytest.mark.slow
@for_each_task
def test_rendered_examples_have_their_opening_views(task):
    service = FusionService(task, "fast", None)
    task_examples = examples.find_examples(None, service)
    assert sum(example.request.video is None for example in task_examples) >= 4
    for example in task_examples:
        assert example.credit == RENDERED_CREDIT
        assert examples.render_thumbnail(example, service).std() > 20


def _prepare_rendered_example(title):
    [spec] = (spec for spec in RENDERED_EXAMPLES if spec.title == title)
    return spec.task.prepare_scene(*(RENDERED_DIRECTORY / path for path in spec.paths), **spec.options)


def test_inspection_example_has_temperatures():
    temperatures = _prepare_rendered_example("Electrical panel").temperatures
    assert (temperatures.min(), temperatures.max()) == pytest.approx((24.5, 98), abs=0.5)


def test_unregistered_example_is_aligned_to_the_ratio_of_its_lenses():
    alignment = _prepare_rendered_example("Unaligned cameras").alignment
    left, right = alignment.map_points([(-0.5, 143.5), (383.5, 143.5)])
    expected_width = 1024 * np.tan(np.radians(48 / 2)) / np.tan(np.radians(56 / 2))
    assert np.linalg.norm(right - left) == pytest.approx(expected_width, rel=0.02)


def test_window_example_has_no_awning_on_its_chalkboard_after_glare_removal():
    views = _prepare_rendered_example("Shop window").fuse().views
    blank_region = np.s_[120:240, 432:460]
    assert views["diffuse"][blank_region].std() < views["s0"][blank_region].std() / 4


def test_pinned_checksums_match_upstream_images(data):
    with open(data / "sources.tsv") as table:
        rows = [row for row in csv.DictReader(table, delimiter="\t") if "*" not in row["file"]]
    local_paths = {(row["repo"], row["commit"], row["path"]): row["file"] for row in rows}
    for collection in LLVIP, ROADSCENE, SONY:  # The data directory has only re-encoded parts of M3SVD's videos.
        for path in _list_paths(collection.examples):
            file = collection.files[path]
            content = (data / local_paths[collection.repo, collection.commit, file.path]).read_bytes()
            assert hashlib.sha256(content).hexdigest() == file.sha256


def test_excerpts_have_the_specified_frames(downloads):
    for path, (_, start_seconds, duration_seconds) in M3SVD.excerpts.items():
        if duration_seconds is None:
            assert read_pixels(downloads / path).mean() == pytest.approx(start_seconds * FRAME_RATE, abs=2)
            continue
        timestamps, frames = zip(*VideoFile(downloads / path).iterate_frames(), strict=True)
        indices = np.arange(duration_seconds * FRAME_RATE)
        np.testing.assert_allclose(timestamps, indices / FRAME_RATE, atol=1e-3)
        np.testing.assert_allclose(np.mean(frames, axis=(1, 2, 3)), start_seconds * FRAME_RATE + indices, atol=3)


@pytest.mark.slow
def test_app_opens_on_first_readable_real_example(downloads, capsys):
    (downloads / M3SVD.examples[0].paths[0]).write_text("corrupt")
    first, second, *others = _find_examples(NIGHT)
    assert (first.title, first.credit, first.credit_url) == (M3SVD.examples[1].title, M3SVD.credit, M3SVD.url)
    assert second.credit == RENDERED_CREDIT
    assert {example.credit for example in others} == {RENDERED_CREDIT, M3SVD.credit, LLVIP.credit, ROADSCENE.credit}
    assert [example.credit for example in others[-2:] if example.request.video] == [RENDERED_CREDIT, M3SVD.credit]
    assert "Skipped an example" in capsys.readouterr().err


def test_file_with_wrong_checksum_is_discarded(mirror, download_directory, command, tmp_path, monkeypatch):
    sha256 = hashlib.sha256(b"expected").hexdigest()
    collections = [
        ExampleCollection("a/b", "c", "Terms.", (), {name: RemoteFile(name, sha256)})
        for name in ("valid", "corrupt", "missing")
    ]
    monkeypatch.setattr(real, "EXAMPLE_COLLECTIONS", collections)
    write_bytes(tmp_path / "a/b/c/valid", b"expected")
    write_bytes(tmp_path / "a/b/c/corrupt", b"modified")
    status, output = command("examples", "--mirror", mirror)
    assert status == 2
    assert "corrupt: does not match" in output
    assert "missing: cannot be downloaded (404)" in output
    assert [path.name for path in download_directory.iterdir()] == ["valid"]


@pytest.mark.slow
def test_deploy_includes_only_redistributable_examples(downloads, standin, command, tmp_path, monkeypatch):
    frame_path = M3SVD.examples[0].paths[0]
    expected_frame = (downloads / frame_path).read_bytes()
    write_bytes(downloads / frame_path, b"a replaced frame")
    write_bytes(downloads / "night/visible/private.png", b"a file of the user's")
    status, output = command(*DEPLOY_ARGUMENTS)
    assert status == 0
    assert f"Omit the real examples of {LLVIP.repo}: their terms" in output
    files = _get_deployed_examples(standin)
    assert set(files) == _list_paths(M3SVD.examples + SONY.examples) | {
        M3SVD.license_path,
        SONY.license_path,
        "README.md",
    }
    assert files[frame_path] == expected_frame
    for collection in M3SVD, SONY:
        assert files[collection.license_path].decode() == f"The license of {collection.repo}"
        assert collection.credit in files["README.md"].decode()

    for path, content in files.items():
        write_bytes(tmp_path / "space" / path, content)
    monkeypatch.setattr(examples, "DEPLOYED_DIRECTORY", tmp_path / "space")
    monkeypatch.setenv("FUSION_EXAMPLES", str(tmp_path / "empty"))
    deployed_examples = _find_examples(NIGHT)
    assert deployed_examples[0].title == M3SVD.examples[0].title
    assert {example.credit for example in deployed_examples} == {M3SVD.credit, RENDERED_CREDIT}


@pytest.mark.parametrize("path", [SONY.license_path, SONY.examples[0].paths[0]])
def test_collection_with_missing_or_modified_file_is_not_deployed(downloads, path):
    for damage_file in lambda: write_bytes(downloads / path, b"modified"), (downloads / path).unlink:
        damage_file()
        collections, lines = space_examples.select_collections()
        assert [collection.repo for collection in collections] == [M3SVD.repo]
        assert f"Omit the real examples of {SONY.repo}: files are missing or modified" in lines[-1]
