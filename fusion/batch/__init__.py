"""Batch processing: scene discovery, shared input formats and alignments, output planning, and concurrent execution."""

from fusion.batch.scene_inputs import SceneInputs, resolve_scene_inputs
from fusion.batch.search import find_task_scenes, make_scene_predicate

__all__ = ["SceneInputs", "find_task_scenes", "make_scene_predicate", "resolve_scene_inputs"]
