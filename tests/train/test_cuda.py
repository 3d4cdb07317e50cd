"""Training on one GPU, by each script and through `load_module`, with the result used on the CPU."""

import pytest
import torch

import fusion
from tests.images import compute_difference, for_each_model, for_each_task, requires_cuda
from tests.models.test_fast_modules import convert_to_image
from tests.models.test_load_module import load_sources
from tests.train.helpers import (
    are_state_dicts_equal,
    build_arguments,
    for_each_script,
    launch_module,
    read_state_dict,
    read_training_record,
)

pytestmark = [requires_cuda, pytest.mark.slow]


@for_each_script
@pytest.mark.parametrize("precision", ["no", "bf16", "fp16"])
def test_gpu_checkpoint_resumes_on_cpu(script, precision, script_inputs, tmp_path, monkeypatch):
    data_directory, script_flags, model_key = script_inputs
    output_directory = tmp_path / "run"
    with monkeypatch.context() as gpu_patch:
        gpu_patch.delenv("ACCELERATE_USE_CPU")
        launcher_flags = ("--num_processes", 1, "--mixed_precision", precision)
        process = launch_module(
            f"train.{script}",
            *build_arguments(data_directory, output_directory, *script_flags, steps=20),
            launcher_flags=launcher_flags,
        )
    assert process.returncode == 0, process.stderr
    assert read_training_record(output_directory, model_key)["mixed_precision"] == precision
    assert "Step 20 is skipped" not in process.stderr
    gpu_state_dict = read_state_dict(output_directory, model_key)

    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    process = launch_module(
        f"train.{script}", *build_arguments(data_directory, output_directory, *script_flags, "--resume", steps=22)
    )
    assert process.returncode == 0, process.stderr
    assert "Resuming at step 20" in process.stderr
    assert not are_state_dicts_equal(gpu_state_dict, read_state_dict(output_directory, model_key))


@for_each_task
@for_each_model
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_module_trained_on_gpu_fuses_on_cpu(task, model, dtype, tmp_path):
    pair, sources = load_sources(task, "cuda")
    module = fusion.load_module(task.name, model).cuda()
    with torch.autocast("cuda", dtype):
        loss = module(*sources).mean()
    loss.backward()
    torch.optim.Adam(module.parameters(), 1e-3).step()
    module.save_weights(tmp_path)
    fused = module(*sources).detach()
    assert fused.mean() < loss
    expected = task.prepare_scene(*pair, model=model, weights=tmp_path, align="resize").fuse().image
    assert compute_difference(convert_to_image(fused[0]), expected).mean() < 1
