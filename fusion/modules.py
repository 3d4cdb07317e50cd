"""Load any model as a `torch.nn.Module`."""

import copy
from pkgutil import resolve_name

import torch

from fusion import hub
from fusion.registry import find_task
from fusion.tasks.module import FusionModule


def load_module(task: str, model: str = "fast", weights: hub.WeightsSource = None) -> FusionModule:
    """Return a model as a trainable module on the CPU, in evaluation mode. It is the caller's own copy.

    Args:
        task: "night" or "polarization".
        model: "fast", "quality" or "paper".
        weights: a directory or a Hub repository, as in `prepare_night`.

    Returns:
        A `NightModule` or a `PolarizationModule`.

    Raises:
        InputError: for an unknown name, or for missing or corrupt weights.
    """
    task_spec = find_task(task)
    model_spec = task_spec.get_model(model)
    origin = hub.resolve_weights(weights)
    with torch.inference_mode(False):
        network = copy.deepcopy(hub.load_torch_network(model_spec, origin)).requires_grad_()
    record = hub.read_config(origin, model_spec.key).get("training", {})
    inherited = {key: record[key] for key in ("sources", "data_terms") if key in record}
    return resolve_name(task_spec.module_path)(model_spec, network, inherited | {"init": origin.label}).eval()
