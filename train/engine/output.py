"""The `--output` directory of a run: its lock, paths, final weights and upload."""

import shlex
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from fusion import hub
from fusion.errors import InputError
from fusion.evaluation.results import score_scenes
from fusion.io.writing import PARTIAL_FILE_PATTERN
from fusion.metrics.checks import MIN_SIDE
from fusion.publishing.push import push_weights
from fusion.registry import list_stored_models
from train.data.scenes import SceneImages
from train.engine.checkpoint import Checkpoint
from train.engine.recipe import Recipe


def acquire_output_lock(lock: FileLock, directory: Path, subject: str) -> None:
    """Acquire `lock`, which guards the files of `subject` in `directory`, or raise `InputError`."""
    try:
        lock.acquire()
    except Timeout:
        raise InputError(f"{directory}: locked by another run that is training {subject}") from None
    except OSError as error:
        raise InputError(f"{directory}: cannot be written ({error.strerror})") from None


class RunOutput:
    """The files of one recipe's model in `directory`. Other models may use the same directory concurrently."""

    def __init__(self, directory: Path, recipe: Recipe) -> None:
        self.directory = directory
        self._recipe = recipe
        self._model_key = recipe.model.key
        self.weights_directory = directory / self._model_key
        self.log_directory = directory / "logs" / self._model_key
        checkpoint_directory = directory / "checkpoints" / self._model_key
        self.checkpoint_path = checkpoint_directory / "state.safetensors"
        self.scene_cache_directory = checkpoint_directory / "scenes"
        self._lock = FileLock(checkpoint_directory / "lock", timeout=0)

    def acquire_lock(self) -> None:
        """Lock the model's files, and delete partial writes. Raise `InputError` if another run holds the lock."""
        acquire_output_lock(self._lock, self.directory, self._model_key)
        for directory in (self.checkpoint_path.parent, self.weights_directory):
            for path in list(directory.glob(PARTIAL_FILE_PATTERN)):
                path.unlink()

    def release_lock(self) -> None:
        """Release the lock, if this process holds it."""
        self._lock.release()

    def load_checkpoint(self, resume: bool) -> Checkpoint | None:
        """Return the checkpoint to resume, or None. Raise `InputError` if training would overwrite another run."""
        if self.checkpoint_path.exists():
            if resume:
                return Checkpoint.load(self.checkpoint_path)
            raise InputError(
                f"{self.directory}: already contains a {self._model_key} checkpoint."
                " Add --resume to continue that run, or choose another --output"
            )
        if self._model_key in list_stored_models(self.directory):
            raise InputError(
                f"{self.directory}: already contains {self._model_key} weights, and no checkpoint to resume."
                " To fine-tune them, pass the directory as --init, with another --output"
            )
        return None

    def get_sample_path(self, set_index: int, global_step: int) -> Path:
        """Return the path of the sample image of one validation set at `global_step`."""
        return self.directory / "samples" / f"{self._model_key}-{set_index}-{global_step:06}.png"

    def clear_scene_cache(self) -> None:
        """Delete the cached scenes, if any."""
        shutil.rmtree(self.scene_cache_directory, ignore_errors=True)

    def save_weights(self, network: hub.Network, record: dict[str, Any]) -> None:
        """Save `network`, with `record` as the `training` section of its config."""
        hub.save_network(network, self.directory, self._model_key, record)

    def save_scored_weights(
        self, network: hub.Network, record: dict[str, Any], scenes: Sequence[SceneImages], label: str
    ) -> None:
        """Save `network`, score it on `scenes` through the public API, and add the scores under `label`."""
        self.save_weights(network, record)
        pairs = [images[:2] for images in scenes if min(images[0].shape[:2]) >= MIN_SIDE]
        if pairs:
            options = {"model": self._recipe.model.name, "weights": self.directory, **self._recipe.scoring_options}
            scores = score_scenes(self._recipe.task.prepare_scene(*pair, **options) for pair in pairs)
            self.save_weights(network, record | {"scores": {f"{len(pairs)} {label}": scores}})

    def upload_weights(self, repository: str, is_public: bool) -> str:
        """Push the weights to the Hub `repository`, and return the commit hash. An error includes a retry command."""
        try:
            return push_weights(repository, self.directory, [self._model_key], is_public)
        except InputError as error:
            retry_command = ["fusion", "push", repository, "--weights", str(self.directory), "--only", self._model_key]
            if is_public:
                retry_command.append("--public")
            hint = f"The weights are saved in {self.directory}. To retry: {shlex.join(retry_command)}"
            raise InputError(*error.args, hint) from None
