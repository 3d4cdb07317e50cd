"""A `Result` as an array and in a notebook."""

import ast
import base64
import io
import os

import nbformat
import numpy as np
import pytest
from nbclient import NotebookClient
from PIL import Image

import fusion
from fusion.registry import NIGHT
from tests.images import ROOT, load_small_pair


def test_result_converts_to_its_image():
    result = fusion.fuse_night(*load_small_pair(NIGHT), align="resize")
    assert np.asarray(result) is result.image
    assert not np.shares_memory(np.array(result), result.image)
    np.testing.assert_array_equal(np.asarray(result, float), result.image.astype(float), strict=True)


@pytest.mark.slow
def test_notebook_runs_and_displays_results_as_images(tmp_path):
    notebook = nbformat.read(ROOT / "docs/notebook.ipynb", as_version=4)
    environment = os.environ | {"PYTHONPATH": str(ROOT), "IPYTHONDIR": str(tmp_path)}
    NotebookClient(notebook, timeout=300).execute(cwd=tmp_path, env=environment)
    default, reweighted, scores, module_score = (
        cell.outputs[-1].data for cell in notebook.cells if cell.cell_type == "code"
    )
    assert Image.open(io.BytesIO(base64.b64decode(default["image/png"]))).mode == "RGB"
    assert reweighted["image/png"] != default["image/png"]
    assert float(module_score["text/plain"]) == pytest.approx(ast.literal_eval(scores["text/plain"])["Qabf"], abs=0.02)
