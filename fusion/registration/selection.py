"""Select a pair's alignment from the `align` option, the images' sizes and their content."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fusion.errors import InputError
from fusion.ops.resize import has_same_aspect_ratio
from fusion.registration.alignment import Alignment
from fusion.registration.estimation import PairEstimator, can_estimate_transform, is_near_camera
from fusion.registration.geometry import IDENTITY, Size, Transform, compute_corner_distance, get_size
from fusion.registration.verification import MAX_OFFSET, has_structure, is_registered

MODES = "auto", "resize"
_MIN_CHECKED_SIDE = 64
"""Smaller images of equal size are presumed registered: `MAX_OFFSET` is under two of their pixels."""
_REMEDIES = (
    "Click matching points in the app's Alignment view, use an alignment saved from a textured pair of these cameras"
    " (--align FILE.json), or use --align resize if both have the same field of view"
)


@dataclass(frozen=True)
class SequencePrior:
    """The candidate alignments for one frame of a sequence, from `estimate_sequence_alignment`."""

    alignments: tuple[Alignment, ...]
    """One for each rig or zoom setting in the sequence, the most likely first. All are for the same sizes."""
    mode: str | None
    """The user's option: "auto" or None."""


Align = str | os.PathLike[str] | Alignment | SequencePrior | None
"""The values of `align=`: None, "auto", "resize", a saved alignment's path, an alignment, or a sequence's prior."""


def resolve_align_option(align: Align) -> Alignment | SequencePrior | str | None:
    """Return `align`, with a path replaced by the alignment saved there. Raises `InputError` for an invalid value."""
    if align is None or isinstance(align, Alignment | SequencePrior) or (isinstance(align, str) and align in MODES):
        return align
    if not isinstance(align, str | os.PathLike) or not (os.path.isfile(align) or Path(align).suffix == ".json"):
        raise InputError(f"unknown alignment {align!r:.60}; expected auto, resize, a saved FILE.json or an Alignment")
    return Alignment.load(align)


def is_presumed_registered(visible_size: Size, infrared_size: Size, mode: object, camera: np.ndarray | None) -> bool:
    """Return whether a pair keeps the identity alignment unless a confident estimate exceeds `MAX_OFFSET`."""
    return mode is None and camera is None and visible_size == infrared_size


def select_alignment(
    visible: np.ndarray, thermal: np.ndarray, names: tuple[str, str], align: Align, camera: np.ndarray | None = None
) -> tuple[Alignment, tuple[str, ...]]:
    """Return a pair's alignment, and any notes for the user.

    Args:
        visible: H x W or H x W x 3, uint8.
        thermal: H x W, uint8, of any size.
        names: of the two images, for messages.
        align: the user's option.
        camera: the 3 x 3 matrix that the camera recorded, in normalized coordinates.

    Raises:
        InputError: `align` is invalid or for other aspect ratios, or the images' aspect ratios differ and no match is
            confident.
    """
    align = resolve_align_option(align)
    sizes = get_size(visible), get_size(thermal)
    if isinstance(align, Alignment):
        return align.adapt_to_sizes(*sizes, " and ".join(names)), ()
    if isinstance(align, SequencePrior):
        return _select_with_prior(visible, thermal, names, align, camera)
    if align == "resize":
        return Alignment.from_transform(IDENTITY, *sizes), ()
    if is_presumed_registered(*sizes, align, camera):
        return _select_for_same_size(visible, thermal, names)
    estimate = PairEstimator(visible, thermal).estimate_transform(camera) if can_estimate_transform(*sizes) else None
    if estimate:
        return Alignment.from_transform(estimate, *sizes), ()
    return _select_fallback(*sizes, names, camera)


def _select_for_same_size(
    visible: np.ndarray, thermal: np.ndarray, names: tuple[str, str]
) -> tuple[Alignment, tuple[str, ...]]:
    size = get_size(visible)
    unchanged = Alignment(np.eye(3), size, size), ()
    if min(size) < _MIN_CHECKED_SIDE or is_registered(visible, thermal):
        return unchanged
    if not (can_estimate_transform(size, size) and has_structure(visible) and has_structure(thermal)):
        return unchanged
    estimator = PairEstimator(visible, thermal)
    estimate = None if estimator.has_peak_near_identity() else estimator.estimate_transform(exhaustive=False)
    if not (estimate and estimator.contradicts_transform(estimate, IDENTITY)):
        return unchanged
    return Alignment.from_transform(estimate, size, size), (_describe_offset(" and ".join(names), estimate),)


def _select_with_prior(
    visible: np.ndarray, thermal: np.ndarray, names: tuple[str, str], prior: SequencePrior, camera: np.ndarray | None
) -> tuple[Alignment, tuple[str, ...]]:
    sizes = get_size(visible), get_size(thermal)
    candidates = [
        alignment
        for alignment in prior.alignments
        if (alignment.visible_size, alignment.infrared_size) == sizes
        and (camera is None or is_near_camera(alignment.transform, camera))
    ]
    if not candidates:
        return select_alignment(visible, thermal, names, prior.mode, camera)
    alignment = _verify_candidates(visible, thermal, candidates, camera)
    if not is_presumed_registered(*sizes, prior.mode, camera):
        return alignment, ()
    if compute_corner_distance(alignment.transform, IDENTITY) <= MAX_OFFSET:
        return Alignment(np.eye(3), *sizes), ()
    # A batch prints equal notes once.
    subject = "The sequence's images" if alignment in candidates else " and ".join(names)
    return alignment, (_describe_offset(subject, alignment.transform),)


def _verify_candidates(
    visible: np.ndarray, thermal: np.ndarray, candidates: list[Alignment], camera: np.ndarray | None
) -> Alignment:
    """Return the highest-scoring of `candidates`, or the pair's own estimate if that contradicts it."""
    if not (has_structure(visible) and has_structure(thermal)):
        return candidates[0]
    estimator = PairEstimator(visible, thermal)
    best = max(candidates, key=lambda candidate: estimator.compute_score(candidate.transform))
    refined = estimator.refine_transform(best.transform)
    if is_registered(*best.apply_to_pair(visible, thermal)) and not estimator.contradicts_rig(refined, best.transform):
        return best
    estimate = estimator.estimate_transform(camera)
    if not estimate:
        return candidates[0]
    if estimator.contradicts_rig(estimate, best.transform):
        return Alignment.from_transform(estimate, get_size(visible), get_size(thermal))
    return best


def _select_fallback(
    visible_size: Size, infrared_size: Size, names: tuple[str, str], camera: np.ndarray | None
) -> tuple[Alignment, tuple[str, ...]]:
    """Return the alignment and the note for a pair without a confident match."""
    if camera is not None:
        note = (
            f"{names[1]}: automatic alignment found no confident match, so the alignment in its metadata was used."
            " Near objects may be offset"
        )
        return Alignment.from_transform(Transform(camera), visible_size, infrared_size), (note,)
    sizes = "{} is {}x{} and {} is {}x{}".format(names[0], *visible_size, names[1], *infrared_size)
    cause = f"{sizes}, and automatic alignment found no confident match"
    if not has_same_aspect_ratio(visible_size, infrared_size):
        raise InputError(f"{cause}. {_REMEDIES}")
    action = "They were left unchanged" if visible_size == infrared_size else "The second was resized"
    note = f"{cause}. {action}, not aligned: edges are misaligned unless the fields of view are equal"
    return Alignment.from_transform(IDENTITY, visible_size, infrared_size), (note,)


def _describe_offset(subject: str, transform: Transform) -> str:
    offset = compute_corner_distance(transform, IDENTITY)
    return (
        f"{subject} have the same size but are offset by {offset:.1%} of the diagonal, so they were aligned and cropped"
        " to their overlap. To disable alignment, use --align resize"
    )
