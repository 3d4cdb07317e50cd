"""The only list of tasks and models. Importing this loads neither PyTorch nor OpenCV."""

from pathlib import Path

from fusion.errors import InputError
from fusion.parameters import ModelSpec, TaskSpec
from fusion.tasks.night.spec import NIGHT
from fusion.tasks.polarization.spec import POLARIZATION

__all__ = ["MODELS", "NIGHT", "POLARIZATION", "TASKS", "find_task", "get_task", "list_stored_models"]

TASKS = (NIGHT, POLARIZATION)
MODELS = {model.key: model for task in TASKS for model in task.models}
"""Every model, by its directory name in a weights source."""


def find_task(name: str) -> TaskSpec:
    """Return the task whose name or command is `name`, or raise `InputError`."""
    for task in TASKS:
        if name in (task.name, task.command):
            return task
    raise InputError(f"unknown task {name!r}; choose from {', '.join(task.name for task in TASKS)}")


def get_task(model: ModelSpec) -> TaskSpec:
    """Return the task of `model`."""
    return next(task for task in TASKS if task.name == model.task_name)


def list_stored_models(directory: Path) -> list[str]:
    """Return the keys of the models that have a file in a weights `directory`."""
    from fusion.hub import has_model

    return [key for key in MODELS if has_model(directory, key)]
