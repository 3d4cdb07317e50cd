"""Write `fixtures/` from the bundled examples. Its README.md says how to run this."""

import contextlib
import json
import shutil
import tempfile
from pathlib import Path

import numpy as np
import safetensors.numpy
from PIL import Image

import fusion
from tests.compatibility import cases

_PACKAGE = Path(fusion.__file__).parent
_SIZE = (128, 96)


def _write_png(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, optimize=True)


def _write_json(path, value):
    path.write_text(json.dumps(value, indent=1) + "\n")


def _write_pairs():
    for path in (_PACKAGE / "examples").glob("*/*/*"):
        target = cases.INPUTS / path.relative_to(_PACKAGE / "examples").with_suffix(".png")
        _write_png(target, np.array(Image.open(path).resize(_SIZE, Image.Resampling.BOX)))
    infrared = Image.open(_PACKAGE / "examples/night/infrared/crossing.png")
    cropped = infrared.resize((80, 60), Image.Resampling.BOX, (96, 120, 896, 720))
    _write_png(cases.UNALIGNED_PAIR[1], np.array(cropped))


def _write_polarization_inputs():
    """Apply Malus's law to the example pair, with an AoLP that grows from left to right."""
    s0, dolp = map(cases.read_pixels, cases.POLARIZATION_PAIR)
    rows, columns = np.indices(dolp.shape)
    aolp = np.pi * columns / dolp.shape[1]
    angle_images = []
    for path in cases.ANGLE_FILES:
        transmission = 1 + 0.5 * dolp / 255 * np.cos(2 * (np.radians(int(path.stem)) - aolp))
        angle_images.append(np.round(170 * (s0 / 255) ** 2.2 * transmission[..., None]).astype(np.uint8))
        _write_png(path, angle_images[-1])
    stack = np.stack(angle_images)
    angle_indices = np.array([[2, 1], [3, 0]])[rows % 2, columns % 2]
    _write_png(cases.MONO_MOSAIC, stack[angle_indices, rows, columns, 1])
    _write_png(cases.COLOR_MOSAIC, stack[angle_indices, rows, columns, rows // 2 % 2 + columns // 2 % 2])
    _write_png(cases.LABEL_MAP, (rows // 32 * 80 + columns // 32 * 20).astype(np.uint8))


def _write_random_vgg():
    """Write a network with VGG-19's layout, 4 channels and random kernels."""
    rng = np.random.default_rng(0)
    tensors = {}
    for index in (0, 2, 5, 7, 10, 12, 14, 16, 19):
        tensors[f"features.{index}.weight"] = rng.standard_normal((4, 4 if index else 3, 3, 3), np.float32) / 4
        tensors[f"features.{index}.bias"] = np.zeros(4, np.float32)
    safetensors.numpy.save_file(tensors, cases.INPUTS / "vgg.safetensors")


def _write_training_run(model_name):
    """Store the last checkpoint before the end of a run, and the tensors that change after it."""
    checkpoint = cases.train_model(model_name, cases.STORED_RUN_FLAGS[model_name])[-2]
    directory = cases.FIXTURES / "checkpoints" / model_name
    directory.mkdir(parents=True)
    shutil.copy(checkpoint, directory / "state.safetensors")
    if model_name.endswith("fast"):
        shutil.copytree(Path("run", model_name), cases.WEIGHTS_DIRECTORY / model_name)
        return
    initial = safetensors.numpy.load_file(checkpoint)
    final = safetensors.numpy.load_file(Path("run", model_name, "model.safetensors"))
    changed = {key: tensor for key, tensor in final.items() if not np.array_equal(tensor, initial[f"network.{key}"])}
    safetensors.numpy.save_file(changed, directory / "final.safetensors")


def main():
    assert fusion.__version__ == "0.4.1", f"expected version 0.4.1, got {fusion.__version__}"
    _write_pairs()
    _write_polarization_inputs()
    _write_random_vgg()
    fusion.prepare_night(*cases.UNALIGNED_PAIR, align="auto").alignment.save(cases.ALIGNMENT_FILE)
    layouts = {}
    for model_name in cases.MODEL_NAMES:
        with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
            cases.copy_training_inputs(Path(directory))
            _write_training_run(model_name)
            shutil.rmtree("run")
            layouts[model_name] = list(map(cases.describe_checkpoint, cases.train_model(model_name, "--steps 2")))
    _write_json(cases.FIXTURES / "checkpoint-layouts.json", layouts)
    models = {name: cases.describe_model(_PACKAGE / "weights" / name) for name in cases.MODEL_NAMES}
    _write_json(cases.FIXTURES / "bundled-models.json", models)
    shutil.copytree(_PACKAGE / "weights", cases.RELEASED_WEIGHTS_DIRECTORY)
    for case_name in cases.GOLDEN_CASES:
        _write_png(cases.FIXTURES / "golden" / f"{case_name}.png", cases.fuse_case(case_name).image)


if __name__ == "__main__":
    main()
