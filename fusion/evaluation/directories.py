"""Score the result directories of one or more methods against their source pairs."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import Any

from fusion.batch import find_task_scenes, make_scene_predicate, resolve_scene_inputs
from fusion.batch.executor import NotePrinter, process_items, wrap_memory_errors
from fusion.batch.search import is_thermal_only_input
from fusion.errors import InputError
from fusion.evaluation.inputs import READER_FACTORIES
from fusion.evaluation.result_files import ResultFileIndex
from fusion.evaluation.result_grid import ScoredImages
from fusion.evaluation.results import MethodScores
from fusion.evaluation.scoring import Metric, Scores, compute_scores
from fusion.io.file_names import get_file_identity
from fusion.io.pairing import SceneFiles
from fusion.io.writing import check_no_overwrite
from fusion.parameters import TaskSpec


def _get_row_names(scenes: Sequence[SceneFiles]) -> list[str]:
    """Return a unique row name for each of `scenes`. A pair from two directories uses its first file's stem."""
    names = []
    for name, files in scenes:
        is_split_pair = len(files) == 2 and files[0].parent != files[1].parent
        names.append(str(PurePosixPath(name).parent / files[0].stem) if is_split_pair else name)
    return names if max(Counter(names).values(), default=1) == 1 else [scene.name for scene in scenes]


class ResultDirectories:
    """The scenes of a task, with each method's result for them.

    Attributes:
        row_names: the unique name of each scene.
        method_names: in the order of the result directories.
    """

    def __init__(
        self,
        task: TaskSpec,
        directories: Sequence[Path],
        result_directories: Mapping[str, Path],
        options: Mapping[str, Any],
    ) -> None:
        """Find the scenes, and index the results.

        Args:
            task: the task of the scenes.
            directories: one directory of any layout, or one per modality.
            result_directories: the directory of each method, by name. They may be inside `directories`.
            options: the input options of `TaskSpec.prepare_scene`.
        """
        self.task = task
        self.method_names = list(result_directories)
        self._directories = directories
        self._discovery = find_task_scenes(task, directories, options, scored_directories=result_directories.values())
        self._scenes = self._discovery.scenes
        self._indices = {name: ResultFileIndex(path, self._scenes) for name, path in result_directories.items()}
        self._scene_inputs = resolve_scene_inputs(task, [scene.files for scene in self._scenes], options)
        self._is_complete_scene = make_scene_predicate(task, options)
        self.row_names = _get_row_names(self._scenes)

    def check_output_path(self, output: Path) -> None:
        """Raise `InputError` if `output` is a source, or may be a result. An earlier figure among them is neither."""
        identity = get_file_identity(output)
        matching_scenes = (scene for scene in self._scenes if identity in map(get_file_identity, scene.files))
        sources = (path for scene in matching_scenes if not self._is_unrelated_file(scene) for path in scene.files)
        results = (path for index in self._indices.values() for path in index.list_files())
        check_no_overwrite(output, [*sources, *results])

    def read_images(self, scene_index: int) -> dict[str, ScoredImages]:
        """Return each method's result with the sources. Raise one `InputError` for all missing or invalid results."""
        scene = self._scenes[scene_index]
        files, options = self._scene_inputs[scene_index]
        read_result = READER_FACTORIES[self.task](*files, **options)
        images = {}
        error_lines: list[str] = []
        for method, index in self._indices.items():
            try:
                if not (path := index.find_file(scene)):
                    raise InputError(f"{scene.files[0]}: no file of the same name in {index.directory}")
                images[method] = read_result(path)
            except InputError as error:
                error_lines += error.args
        if error_lines:
            raise InputError(*error_lines)
        return images

    def _is_thermal_only(self, scene: SceneFiles) -> bool:
        return len(scene.files) == 1 and is_thermal_only_input(self.task, scene.files[0])

    def _is_unrelated_file(self, scene: SceneFiles) -> bool:
        has_result = any(index.find_file(scene) for index in self._indices.values())
        return len(scene.files) == 1 and not (
            has_result or self._is_complete_scene(scene.files[0]) or self._is_thermal_only(scene)
        )

    def has_only_one_modality(self) -> bool:
        """Return whether there are files, and none of them is in a pair or is a scene by itself."""
        return bool(self._scenes) and not any(
            len(scene.files) > 1 or self._is_complete_scene(scene.files[0]) for scene in self._scenes
        )

    def score_scenes(self, metrics: Mapping[str, Metric]) -> tuple[MethodScores, list[str]]:
        """Score the scenes for which every method has a valid result, and print each note once.

        Returns:
            The scores, with sorted scene names, or no methods if no scene was scored; and the other scenes' errors.
        """
        note_printer = NotePrinter()
        note_printer.print_notes(note for index in self._indices.values() for note in index.notes)
        scores_by_scene: dict[str, dict[str, Scores]] = {}

        def score_scene(scene_index: int) -> None:
            scene = self._scenes[scene_index]
            if self._is_unrelated_file(scene):
                self._discovery.skip_files(scene.files, "it is not a scene, and has no fused image")
                return
            if self._is_thermal_only(scene):
                self._discovery.skip_files(scene.files, "it has no visible image to score a result against")
                return
            scores = {}
            with wrap_memory_errors(scene.files):
                for method, images in self.read_images(scene_index).items():
                    scores[method], notes = compute_scores(images, metrics)
                    note_printer.print_notes(notes)
            scores_by_scene[self.row_names[scene_index]] = scores

        error_lines = process_items(score_scene, range(len(self._scenes)))
        note_printer.print_notes(self._discovery.notes)
        if error_lines and scores_by_scene and len(self._indices) > 1:
            error_lines.append("These pairs are left out for every method, so that all means are of the same pairs")
        error_lines = self._discovery.errors + error_lines
        if not (scores_by_scene or error_lines):
            raise InputError(f"{' and '.join(map(str, self._directories))}: found no pairs; expected at least 1")
        method_scores = MethodScores()
        for row_name, scores in sorted(scores_by_scene.items()):
            for method, row in scores.items():
                method_scores.setdefault(method, {})[row_name] = row
        return method_scores, error_lines
