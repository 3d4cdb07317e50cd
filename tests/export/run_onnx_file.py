"""Run ONNX files without PyTorch or Lumifuse: python -I run_onnx_file.py DIRECTORY

Each MODEL.CASE.npz in DIRECTORY has inputs of MODEL.onnx, and the result is written to MODEL.CASE.npy.
"""

import sys
from pathlib import Path

import numpy as np
import onnxruntime

for model_path in Path(sys.argv[1]).glob("*.onnx"):
    session = onnxruntime.InferenceSession(model_path)
    for inputs_path in model_path.parent.glob(f"{model_path.stem}.*.npz"):
        np.save(inputs_path.with_suffix(".npy"), session.run(["fused"], dict(np.load(inputs_path)))[0])
assert not {"torch", "fusion"} & sys.modules.keys()
