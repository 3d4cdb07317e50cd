"""An exhausted ZeroGPU quota in Chromium, with a mock `spaces` module that logs and rejects every request."""

import os

from playwright.sync_api import expect

from benchmarks.serving import serve_app
from fusion.registry import NIGHT
from tests.ui.tab import Tab

SPACES_MODULE = """
import gradio.utils

original = gradio.utils.get_function_with_locals

def get_function_with_locals(*args, **kwargs):
    if kwargs.get("request") is not None:
        kwargs["request"].request  # Like spaces 0.53, this fails for any request but a gr.Request.
    return original(*args, **kwargs)

gradio.utils.get_function_with_locals = get_function_with_locals

class ZeroGPUQuotaExceeded(Exception):
    detail = {"title": "ZeroGPU quota exceeded", "message": "Try again in 1:00:00"}

def reject_request(*arguments):
    with open("requests.log", "a") as log:
        log.write(".")
    raise ZeroGPUQuotaExceeded

def GPU(duration):
    return lambda function: reject_request
"""


def test_rejected_gpu_request_is_shown_and_sent_once(page, tmp_path, monkeypatch):
    (tmp_path / "spaces.py").write_text(SPACES_MODULE)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setenv("SPACES_ZERO_GPU", "true")
    with serve_app(tmp_path) as (url, _):
        tab = Tab(page, url, NIGHT)
        tab.select_radio("CDFFusion")
        expect(tab.root.get_by_text("ZeroGPU quota exceeded: Try again in 1:00:00. The Fast model")).to_be_visible()
        page.wait_for_timeout(1000)  # A request that is chained to the preview would arrive by now.
        tab.select_radio("Fast")
        expect(tab.download_button).to_be_enabled()
    assert (tmp_path / "requests.log").read_text() == "."
