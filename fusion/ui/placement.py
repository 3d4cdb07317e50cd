"""Assign uploaded files to slots, flag stale files, and reset input options that no longer apply."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from fusion.errors import InputError
from fusion.io.file_names import split_modality_tag
from fusion.ui.inspection import FileSummary
from fusion.ui.page import Page
from fusion.ui.state import FileReference, SceneState, SlotFiles

Inspector = Callable[[FileReference, int], FileSummary | None]
"""Returns the summary of a file in a slot, with default options; or None if the server no longer has the file."""
_Slots = tuple[SlotFiles, SlotFiles]


class _Placement(NamedTuple):
    slots: _Slots
    leftover_slot: int | None = None
    notice: str = ""


def _order_slots(slot: int, files: SlotFiles, other_files: SlotFiles = ()) -> _Slots:
    return (other_files, files) if slot else (files, other_files)


def _assign_two_files(page: Page, files: SlotFiles, inspect: Inspector) -> _Placement:
    def get_sort_key(file: FileReference) -> tuple[bool, bool]:
        role = split_modality_tag(Path(file.name).stem)[1]
        return role == page.task.roles[1], role != page.task.roles[0]

    first, second = sorted(files, key=get_sort_key)
    summaries = [inspect(file, slot) or FileSummary() for slot, file in enumerate((first, second))]
    are_both_scenes = all(summary.is_complete_scene for summary in summaries)
    if not are_both_scenes and not any(summary.is_unambiguous for summary in summaries):
        return _Placement(((first,), (second,)))
    scene, other = (first, second) if are_both_scenes or summaries[0].is_unambiguous else (second, first)
    if (
        not page.task.has_multiplexed_files and not are_both_scenes
    ):  # A FLIR JPEG, and the visible image that was saved with it.
        return _Placement(((other,), (scene,)))
    notice = (
        f"{scene.name} is a complete scene, and is the only input. {other.name} was not used: fuse both under Batch."
    )
    return _Placement(((scene,), ()), notice=notice)


def _is_from_previous_pair(scene: SceneState, slot: int, file: FileReference, inspect: Inspector) -> bool:
    """Return whether the file in the other slot belonged to a scene that `file` now replaces."""
    if scene.leftover_slot is not None:
        return scene.leftover_slot != slot
    if not scene.slots[slot]:
        other = inspect(scene.slots[1 - slot][0], 1 - slot)
        return bool(other and other.is_complete_scene)
    # Replacing an unreadable file corrects the current pair.
    replaced = inspect(scene.slots[slot][0], slot)
    return scene.slots[slot][0].digest != file.digest and not (replaced and replaced.error)


def _assign_one_file(page: Page, scene: SceneState, slot: int, file: FileReference, inspect: Inspector) -> _Placement:
    other_files = scene.slots[1 - slot]
    is_single_upload = len(other_files) == 1 and other_files[0].digest is not None
    other = inspect(other_files[0], 1 - slot) if is_single_upload else None
    # A FLIR JPEG can also be one source of a pair. A mosaic or a stack cannot.
    can_pair_scenes = not page.task.has_multiplexed_files
    summary = inspect(file, slot) or FileSummary()
    if other is None or (other.is_unambiguous and not can_pair_scenes):
        return _Placement(_order_slots(1 if summary.is_thermal_only else slot, (file,)))
    if summary.is_thermal_only and other.is_thermal_only:
        return _Placement(((), (file,)))
    is_leftover = _is_from_previous_pair(scene, slot, file, inspect)
    completes_pair = slot == 1 and (not summary.is_unambiguous or (can_pair_scenes and not is_leftover))
    if summary.is_complete_scene and not completes_pair:
        notice = f"{file.name} is a complete scene, and is fused without {other_files[0].name}."
        return _Placement(_order_slots(slot, (file,)), notice=notice)
    return _Placement(_order_slots(slot, (file,), other_files), 1 - slot if is_leftover else None)


def _get_kinds(slots: _Slots, inspect: Inspector) -> list[object]:
    """Return the kind of the file that each source comes from, or None for a missing source."""
    kinds: list[object] = [None, None]
    for slot, files in enumerate(slots):
        if files:
            summary = inspect(files[0], slot) or FileSummary()
            kinds[slot] = summary.kind, len(files)
            if not slots[1 - slot] and (summary.is_complete_scene or len(files) > 1):
                kinds[1 - slot] = kinds[slot]
    return kinds


def assign_files_to_slots(
    page: Page, scene: SceneState, slot: int, files: SlotFiles, inspect: Inspector
) -> tuple[SceneState, str]:
    """Return the scene after `files` were dropped on `slot`, and a notice for the user, which may be empty.

    Label maps and alignment edits are removed, and so are the input options that were set for another kind of file.
    """
    if len(files) > page.max_scene_files:
        raise InputError(
            f"Expected at most {page.max_scene_files} files per scene, got {len(files)}. Add them under Batch"
        )
    if len(files) == 1:
        placement = _assign_one_file(page, scene, slot, files[0], inspect)
    elif len(files) == 2:
        placement = _assign_two_files(page, files, inspect)
    else:
        placement = _Placement(_order_slots(slot, files))

    options = dict(scene.options)
    removed_labels = []
    if options and any(scene.slots):
        old_kinds = _get_kinds(scene.slots, inspect)
        new_kinds = _get_kinds(placement.slots, inspect)
        for control in page.options:
            still_applies = control.slot is not None and old_kinds[control.slot] in (None, new_kinds[control.slot])
            if not still_applies and options.pop(control.name, False):
                removed_labels.append(control.label)
    removal = f"Reset for the new file: {', '.join(removed_labels)}." if removed_labels else ""
    fields = {"slots": placement.slots, "leftover_slot": placement.leftover_slot, "options": options}
    return SceneState.model_validate(fields), f"{placement.notice} {removal}".strip()
