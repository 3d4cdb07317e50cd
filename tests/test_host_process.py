"""The package as a library: it neither changes nor depends on the state of the process that imports it."""

import contextlib
import multiprocessing
import pickle
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import fusion
from fusion import hub
from fusion.hub.loading import read_network
from fusion.models.cdffusion import decomposition
from fusion.registry import MODELS, NIGHT, POLARIZATION, get_task
from tests.images import ROOT, load_small_pair

_TIMEOUT_SECONDS = 60
_STATE_SCRIPT = """
import logging, multiprocessing, os, pickle, random, sys, warnings
import cv2, numba, numpy as np, PIL.Image, scipy.ndimage, skimage.segmentation, torch

def get_state():
    loggers = map(logging.getLogger, ["", "tifffile", "PIL", "numba"])
    return {
        "torch random": torch.get_rng_state().tolist(),
        "numpy random": pickle.dumps(np.random.get_state()),
        "python random": random.getstate(),
        "torch modes": (torch.get_default_dtype(), torch.is_grad_enabled(), torch.is_inference_mode_enabled()),
        "threads": (torch.get_num_threads(), cv2.getNumThreads()),
        "OpenCV log": cv2.utils.logging.getLogLevel(),
        "logging": [(logger.level, logger.disabled, list(logger.handlers)) for logger in loggers],
        "warnings": list(warnings.filters),
        "numpy errors": np.geterr(),
        "Pillow limit": PIL.Image.MAX_IMAGE_PIXELS,
        "environment": dict(os.environ),
        "start method": multiprocessing.get_start_method(True),
    }

before = get_state()
import fusion
from fusion.registry import TASKS
for task in TASKS:
    for model in task.models:
        result = task.prepare_scene(*sys.argv[1:], model=model.name).preview(64).fuse()
        dict(result.views), result.losses
fusion.fuse_night_batch(torch.zeros(1, 32, 32, 3).byte(), torch.zeros(1, 32, 32).byte())
print([name for name, value in get_state().items() if value != before[name]])
"""


def _fuse_example(key):
    task = get_task(MODELS[key])
    return task.prepare_scene(*load_small_pair(task, 256, 192), model=MODELS[key].name).fuse()


def _fuse_example_batch():
    batch = fusion.fuse_night_batch(*(torch.from_numpy(image)[None] for image in load_small_pair(NIGHT)))
    return batch.numpy().tobytes(), batch.is_inference()


def _get_outputs(result):
    return {name: view.tobytes() for name, view in result.views.items()}, result.losses


def _fuse_prepared_scene(scene):
    return _get_outputs(scene.fuse())


@pytest.fixture(scope="module")
def expected_outputs():
    return {key: _get_outputs(_fuse_example(key)) for key in MODELS}


@pytest.fixture
def unloaded_models():
    read_network.cache_clear()
    yield
    read_network.cache_clear()


@contextlib.contextmanager
def _set_default_dtype(dtype):
    torch.set_default_dtype(dtype)
    try:
        yield
    finally:
        torch.set_default_dtype(torch.float32)


@pytest.mark.slow
def test_import_and_fusion_change_no_process_state(tmp_path):
    paths = [tmp_path / "first.npy", tmp_path / "second.npy"]
    for path, image in zip(paths, load_small_pair(POLARIZATION), strict=True):
        np.save(path, image)
    command = [sys.executable, "-c", _STATE_SCRIPT, *paths]
    assert subprocess.check_output(command, cwd=ROOT, text=True).strip() == "[]"


@pytest.mark.slow
@pytest.mark.usefixtures("unloaded_models")
@pytest.mark.parametrize(
    "create_context",
    [
        pytest.param(lambda: _set_default_dtype(torch.float64), id="float64"),
        pytest.param(lambda: _set_default_dtype(torch.bfloat16), id="bfloat16"),
        pytest.param(lambda: torch.device("meta"), id="default device"),
        pytest.param(lambda: torch.autocast("cpu"), id="autocast"),
        pytest.param(torch.inference_mode, id="inference mode"),
    ],
)
def test_results_do_not_depend_on_torch_defaults(create_context, expected_outputs):
    with create_context():
        outputs = {key: _get_outputs(_fuse_example(key)) for key in MODELS}
        batch = _fuse_example_batch()
    assert outputs == expected_outputs
    read_network.cache_clear()
    assert batch[0] == _fuse_example_batch()[0]


@pytest.mark.usefixtures("unloaded_models")
def test_cached_models_and_batch_results_contain_no_inference_tensors():
    _, is_inference = _fuse_example_batch()
    assert not is_inference
    for model in MODELS.values():
        with torch.inference_mode():
            network = hub.load_torch_network(model)
        assert not any(tensor.is_inference() for tensor in (*network.parameters(), *network.buffers()))


@pytest.mark.slow
@pytest.mark.parametrize("start_method", sorted({"fork", "spawn"} & {*multiprocessing.get_all_start_methods()}))
def test_process_pool_matches_parent_that_already_ran_every_model(start_method, request):
    thread_count = torch.get_num_threads()
    request.addfinalizer(lambda: torch.set_num_threads(thread_count))
    torch.set_num_threads(2)  # With one thread, OpenMP starts no worker threads, so a fork cannot deadlock.
    expected = [_fuse_example(key) for key in MODELS]
    expected_batch = _fuse_example_batch()
    with multiprocessing.get_context(start_method).Pool(1, torch.set_num_threads, [2]) as pool:
        results = pool.map_async(_fuse_example, MODELS).get(_TIMEOUT_SECONDS)
        outputs = pool.map_async(_fuse_prepared_scene, [result.scene for result in expected]).get(_TIMEOUT_SECONDS)
        assert pool.apply_async(_fuse_example_batch).get(_TIMEOUT_SECONDS) == expected_batch
    assert list(map(_get_outputs, results)) == outputs == list(map(_get_outputs, expected))
    assert not any(parameter.is_shared() for parameter in hub.load_torch_network(NIGHT.get_model("paper")).parameters())


def test_pickled_result_omits_cdffusion_features():
    result = _fuse_example("night-paper")
    feature_size = result.scene.decomposition.joined.nbytes
    assert len(pickle.dumps(result)) - len(pickle.dumps(result.scene.model)) < feature_size / 3


def test_unrelated_cdffusion_calls_run_concurrently(monkeypatch):
    barrier = threading.Barrier(2, timeout=_TIMEOUT_SECONDS)
    encode_sections = decomposition.encode_sections

    def encode_after_barrier(*arguments):
        barrier.wait()
        return encode_sections(*arguments)

    monkeypatch.setattr(decomposition, "encode_sections", encode_after_barrier)
    with ThreadPoolExecutor(2) as executor:
        first, second = executor.map(lambda key: _fuse_example(key).views["illumination"], ["night-paper"] * 2)
    assert np.array_equal(first, second)
