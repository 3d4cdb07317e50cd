import gradio.processing_utils
import pytest

from fusion.ui.gradio_internals import check_internals


def test_missing_gradio_internal_fails_at_start_up(monkeypatch):
    check_internals()
    monkeypatch.delattr(gradio.processing_utils, "async_ssrf_protected_download")
    with pytest.raises(RuntimeError, match="async_ssrf_protected_download"):
        check_internals()
