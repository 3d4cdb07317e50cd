"""ZeroGPU tests with a mock `spaces` package, which pickles arguments and results but runs on the CPU."""

import pickle
import sys
from types import SimpleNamespace

import gradio as gr
import numpy as np
import pytest

import fusion
from fusion.io.writing import write_image
from fusion.registry import NIGHT
from fusion.ui import build_app, zerogpu
from fusion.ui.files import InputFile
from fusion.ui.request import FusionRequest
from fusion.ui.service import FusionService
from fusion.ui.state import VideoState
from tests.images import for_each_task, load_small_pair
from tests.ui.clips import write_clips


class ZeroGPUQuotaExceeded(Exception):
    """As in `spaces` 0.52 and later."""

    def __init__(self, message, title):
        super().__init__(message)
        self.detail = {"title": title, "message": message}


@pytest.fixture
def gpu(monkeypatch):
    gpu = SimpleNamespace(decorated=0, calls=0, quota=9, error_class=ZeroGPUQuotaExceeded)

    def decorate_gpu_task(task):
        def call_on_gpu(*arguments):
            gpu.calls += 1
            if gpu.calls > gpu.quota:
                raise gpu.error_class("Try again in <b>1:00:00</b>. ", title="ZeroGPU quota exceeded")
            return pickle.loads(pickle.dumps(task(*pickle.loads(pickle.dumps(arguments)))))

        gpu.decorated += 1
        return call_on_gpu

    monkeypatch.setitem(sys.modules, "spaces", SimpleNamespace(GPU=lambda duration: decorate_gpu_task))
    monkeypatch.setenv("SPACES_ZERO_GPU", "true")
    monkeypatch.setattr(zerogpu, "DEVICE", "cpu")
    zerogpu._get_gpu_function.cache_clear()
    return gpu


def create_request(task, directory):
    for name, image in zip(task.roles, load_small_pair(task), strict=True):
        write_image(directory / f"{name}.png", image)
    return FusionRequest(tuple(InputFile(directory / f"{name}.png", name) for name in task.roles))


def test_app_has_a_gpu_function_and_starts_without_calling_it(gpu):
    build_app()
    assert (gpu.decorated, gpu.calls) == (1, 0)


@for_each_task
def test_only_paper_model_consumes_quota_once_per_result(gpu, task, tmp_path):
    request = create_request(task, tmp_path)
    for model, calls in ("fast", 0), ("quality", 0), ("paper", 1):
        result = FusionService(task, model, None).fuse_preview(request)
        expected = task.prepare_scene(*load_small_pair(task), model=model).fuse()
        assert all(np.array_equal(result.views[name], image) for name, image in expected.views.items())
        assert (result.losses, gpu.calls) == (expected.losses, calls)


def test_task_failure_is_logged_and_not_shown(gpu, tmp_path, caplog):
    error = ZeroGPUQuotaExceeded("RuntimeError in /home/user/app", "ZeroGPU worker error")
    error.detail["traceback"] = "Traceback"
    gpu.quota = 0
    gpu.error_class = lambda *arguments, title: error
    with pytest.raises(fusion.InputError, match=r"^No GPU is available"):
        FusionService(NIGHT, "paper", None).fuse_preview(create_request(NIGHT, tmp_path))
    assert "/home/user/app" in caplog.text


@pytest.mark.parametrize("error_class", [ZeroGPUQuotaExceeded, gr.Error])
def test_exhausted_quota_error_suggests_the_fast_model(gpu, tmp_path, error_class):
    gpu.error_class = error_class
    gpu.quota = 0
    with pytest.raises(fusion.InputError, match=r"quota exceeded: Try again in 1:00:00\. The Fast model"):
        FusionService(NIGHT, "paper", None).fuse_preview(create_request(NIGHT, tmp_path))


@pytest.mark.slow
def test_paper_model_renders_video_without_consuming_quota(gpu, tmp_path):
    files = tuple(InputFile(path, path.name) for path in write_clips(tmp_path, frame_count=2))
    request = FusionRequest(files, video=VideoState())
    service = FusionService(NIGHT, "paper", None)
    service.fuse_preview(request)
    report = service.save_video(request, "fused", tmp_path / "out.mp4", lambda *seconds: None)
    assert (report.frame_count, gpu.calls) == (2, 1)
