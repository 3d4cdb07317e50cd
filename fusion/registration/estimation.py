"""Estimate the transform from a thermal image to a visible image: search, refine, test, and choose a motion model."""

import numpy as np

from fusion.caching import cached_property
from fusion.parallel import map_in_parallel
from fusion.registration.geometry import CORNERS, IDENTITY, Size, Transform, compute_corner_distance
from fusion.registration.orientation import THERMAL_LEVELS, VISIBLE_LEVELS, Pyramid
from fusion.registration.refinement import RADIAL_AFFINE, RADIAL_SIMILARITY, SIMILARITY, Refiner
from fusion.registration.search import Match, SearchGrid, search_matches, suppress_non_maxima
from fusion.registration.verification import MAX_OFFSET

_SEARCH_GRIDS = (
    SearchGrid(68, 35, [(stretch, 0) for stretch in (1, 0.92, 1 / 0.92, 0.85, 1 / 0.85, 0.78, 1 / 0.78)], 14),
    SearchGrid(108, 52, [(1, angle) for angle in (0, -1.6, 1.6)], 24),
)
"""The second grid is for pairs with few common edges, and runs if the first finds no confident match."""
_MAX_PARALLAX = 0.04
"""Matches within this fraction of the diagonal are one match, at different depths of the scene."""
_MAX_CAMERA_DISTANCE = 0.1
"""The maximum corner distance from the camera's recorded alignment, as a fraction of the diagonal."""
_MAX_CONTRADICTED_RATIO = 0.5
"""A transform that reaches this fraction of the estimate's score is not rejected."""
_MAX_RIG_DEFORMATION = 0.0075
"""The corners' mean distance between two frames of one rig, apart from a shift, as a fraction of the diagonal."""
_MAX_DEFORMED_RATIO = 0.7
"""Beyond that distance, this replaces `_MAX_CONTRADICTED_RATIO`."""
_MIN_SIGNIFICANCE = 8.5
"""The minimum significance of a confident match, in standard deviations."""
_CHANCE_SIGNIFICANCE = 6.5
"""The highest significance expected from unrelated images, in standard deviations."""
_MIN_PEAK_RATIO = 1.25
"""The minimum ratio of a confident match's score to that of any distant match."""
_SIMPLER_MODEL_RATIO = 0.8
"""A simpler motion model is preferred if it reaches this fraction of the best score."""
_MIN_DISTORTION = 0.03
"""A smaller coefficient moves the corners by under 1% of the diagonal, and is indistinguishable from parallax."""
_STRONG_DISTORTION = 0.08
_MIN_DISTORTION_GAIN = 1.1
"""The factor by which distortion must raise the best affine score."""
_CONCLUSIVE_DISTORTION_GAIN = 1.3
_MAX_REGIONAL_LOSS = 0.3
"""The maximum score decrease of some regions under distortion, as a fraction of the other regions' increase."""


def can_estimate_transform(visible_size: Size, thermal_size: Size) -> bool:
    """Return whether the aspect ratios are within the range that `PairEstimator` handles."""
    log_ratios = np.log([width / height for width, height in (visible_size, thermal_size)])
    return bool(np.ptp(log_ratios) <= np.log(6) and np.abs(log_ratios).max() <= np.log(16))


def is_near_camera(transform: Transform, camera: np.ndarray) -> bool:
    """Return whether parallax can explain the distance of `transform` from the normalized matrix `camera`."""
    return compute_corner_distance(transform, Transform(camera)) < _MAX_CAMERA_DISTANCE


class PairEstimator:
    """Estimates and scores transforms for one pair of uint8 images: H x W or H x W x 3 `visible`, H x W `thermal`."""

    def __init__(self, visible: np.ndarray, thermal: np.ndarray) -> None:
        self._visible = Pyramid(visible, VISIBLE_LEVELS)
        self._thermal = Pyramid(thermal, THERMAL_LEVELS)
        self._coarse = Refiner(self._visible, self._thermal, side=124, sigma=0.8)
        self._fine = Refiner(self._visible, self._thermal, side=200, sigma=0.7)

    def estimate_transform(self, camera: np.ndarray | None = None, exhaustive: bool = True) -> Transform | None:
        """Return the best transform, or None if no match is confident.

        `camera` is the normalized matrix that the camera recorded, if any; a distant match is not confident. That
        matrix, or else the identity, is returned if its score is close to the best match's. Unless `exhaustive`, the
        second search is skipped if the first finds no significant peak.
        """
        guess = IDENTITY if camera is None else Transform(camera)
        matches: list[Match] = []
        for grid in _SEARCH_GRIDS:
            matches += self._find_matches(grid, guess)
            best, *others = suppress_non_maxima(matches, 2, _MAX_PARALLAX)
            if distorted := self._fit_distortion(best):
                # Distortion splits one peak into several, which merge when each is refitted with distortion.
                refitted = [self._fit_distortion(other) or other for other in others]
                best, *others = suppress_non_maxima([distorted, *refitted], 2, _MAX_PARALLAX)
            is_unique = all(best.score >= _MIN_PEAK_RATIO * other.score for other in others)
            significance = self._fine.compute_significance(best.transform)
            if is_unique and significance >= _MIN_SIGNIFICANCE:
                transform = self._simplify_transform(best, guess)
                is_plausible = camera is None or is_near_camera(transform, camera)
                return transform if is_plausible else None
            if not exhaustive and significance < _CHANCE_SIGNIFICANCE:
                break
        return None

    def refine_transform(self, transform: Transform) -> Transform:
        """Return the nearest peak that a shift, scale and rotation of `transform` reach. It may not be significant."""
        return self._fine.refine_transform(
            self._coarse.refine_transform(transform, SIMILARITY).transform, SIMILARITY
        ).transform

    def has_peak_near_identity(self) -> bool:
        """Return whether refinement, at 10% of the search cost, finds a significant peak within `MAX_OFFSET`."""
        transform = self.refine_transform(IDENTITY)
        is_near = compute_corner_distance(transform, IDENTITY) <= MAX_OFFSET
        return is_near and self._fine.compute_significance(transform) >= 2 * _MIN_SIGNIFICANCE

    def compute_score(self, transform: Transform) -> float:
        """Return the correlation under `transform`. Scores are comparable within this pair."""
        return self._fine.score_transform(transform).score

    def contradicts_transform(self, estimate: Transform, assumed: Transform) -> bool:
        """Return whether this pair's `estimate` contradicts the `assumed` transform.

        It must be over `MAX_OFFSET` away, and score much higher: with parallax, both may fit a part of the scene.
        """
        if compute_corner_distance(estimate, assumed) <= MAX_OFFSET:
            return False
        return self.compute_score(assumed) < _MAX_CONTRADICTED_RATIO * self.compute_score(estimate)

    def contradicts_rig(self, estimate: Transform, rig: Transform) -> bool:
        """Return whether `estimate` contradicts `rig`, with a stricter limit on scale and rotation than on shift."""
        offsets = estimate.map_points(CORNERS) - rig.map_points(CORNERS)
        deformation = np.linalg.norm(offsets - offsets.mean(0), axis=1).mean() / 2**0.5
        if deformation > _MAX_RIG_DEFORMATION:
            return self.compute_score(rig) < _MAX_DEFORMED_RATIO * self.compute_score(estimate)
        return self.contradicts_transform(estimate, rig)

    @cached_property
    def _finest(self) -> Refiner:
        return Refiner(self._visible, self._thermal, side=320, sigma=0.7)

    def _fit_distortion(self, match: Match) -> Match | None:
        """Return `match` refined with radial distortion, or None if that does not clearly raise the correlation."""
        transform = self._coarse.refine_transform(match.transform, RADIAL_AFFINE, step_count=12).transform
        if abs(transform.distortion) < _MIN_DISTORTION / 2:
            return None
        transform = self._fine.refine_transform(transform, RADIAL_AFFINE).transform
        if abs(transform.distortion) < _MIN_DISTORTION:
            return None
        distorted = self._finest.refine_transform(transform, RADIAL_AFFINE)
        affine = self._finest.refine_transform(match.transform)
        if distorted.score < _MIN_DISTORTION_GAIN * affine.score or not self._is_lens_distortion(distorted, affine):
            return None
        return self._fine.score_transform(distorted.transform)

    def _is_lens_distortion(self, distorted: Match, affine: Match) -> bool:
        """Return whether the score gain of `distorted` over `affine` is due to lens distortion, not parallax."""
        if distorted.score > _CONCLUSIVE_DISTORTION_GAIN * affine.score:
            return True
        # A lens's distortion improves the fit everywhere. A fit to parallax lowers some regions' scores.
        before, after = (self._finest.compute_cell_scores(match.transform, 6) for match in (affine, distorted))
        if (before - after).clip(0).sum() < _MAX_REGIONAL_LOSS * (after - before).clip(0).sum():
            return True
        # A fit to parallax is also weak, or depends on stretch and shear.
        is_strong = abs(distorted.transform.distortion) > _STRONG_DISTORTION
        return (
            is_strong and self._fit_radial_similarity(distorted.transform).score > _MIN_DISTORTION_GAIN * affine.score
        )

    def _fit_radial_similarity(self, transform: Transform) -> Match:
        similarity = self._fine.refine_transform(self._project_to_similarity(transform), RADIAL_SIMILARITY).transform
        return self._finest.refine_transform(similarity, RADIAL_SIMILARITY)

    def _simplify_transform(self, best: Match, guess: Transform) -> Transform:
        """Return `guess`, or else the best transform without stretch and shear, if its score is close to `best`'s.

        Most cameras have square pixels. An affine fit also absorbs parallax, which increases its corner error.
        """
        simpler = [self._fine.score_transform(guess)] if compute_corner_distance(best.transform, guess) < 0.01 else []
        if best.transform.distortion:
            simpler.append(self._fine.score_transform(self._fit_radial_similarity(best.transform).transform))
        else:
            simpler.append(self._fine.refine_transform(self._project_to_similarity(best.transform), SIMILARITY))
        return next((match for match in simpler if match.score > _SIMPLER_MODEL_RATIO * best.score), best).transform

    def _find_matches(self, grid: SearchGrid, guess: Transform) -> list[Match]:
        starts = [guess, *(match.transform for match in search_matches(self._visible, self._thermal, grid))]
        finalists = suppress_non_maxima(
            map_in_parallel(self._coarse.refine_transform, starts), grid.candidate_count // 3, 0.012
        )
        return map_in_parallel(self._fine.refine_transform, [match.transform for match in finalists])

    def _project_to_similarity(self, transform: Transform) -> Transform:
        """Return the nearest transform without stretch or shear that keeps the thermal image's center fixed."""
        visible_axes = np.diag([self._visible.aspect_ratio, 1])
        thermal_axes = np.diag([self._thermal.aspect_ratio, 1])
        (a, b), (c, d) = visible_axes @ transform.matrix[:2, :2] @ np.linalg.inv(thermal_axes)
        linear = np.linalg.inv(visible_axes) @ np.array([[a + d, b - c], [c - b, a + d]]) @ thermal_axes / 2
        shift = transform.matrix[:2] @ (0.5, 0.5, 1) - linear @ (0.5, 0.5)
        return transform._replace(matrix=np.vstack([np.column_stack([linear, shift]), (0, 0, 1)]))
