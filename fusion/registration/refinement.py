"""Local refinement of a transform: Newton's method on the correlation of two orientation fields."""

import cv2
import numpy as np

from fusion.ops.resize import resize_image
from fusion.registration.geometry import MAX_DISTORTION, Transform, build_pixel_matrix
from fusion.registration.orientation import (
    Pyramid,
    compute_gradients,
    compute_orientation_field,
    compute_spectrum,
    correlate_spectra,
)
from fusion.registration.search import Match

# A Newton step displaces the thermal pixels by a polynomial in x and y along each axis. Its 14 coefficients are those
# of the monomials x, y, 1, x³, xy², x²y and y³, first for the horizontal and then for the vertical displacement.
_X_POWERS = np.array([1, 0, 0, 3, 1, 2, 0])
_Y_POWERS = np.array([0, 1, 0, 0, 2, 1, 3])
_PRODUCT_POWERS = _Y_POWERS[:, None] + _Y_POWERS, _X_POWERS[:, None] + _X_POWERS
_SHIFT_X, _SHIFT_Y = np.eye(14)[[2, 9]]
_SCALE = np.eye(14)[[0, 8]].sum(0)
_ROTATION = np.eye(14)[7] - np.eye(14)[1]
# (r² - 1) (x, y), which is nearly orthogonal to the scale.
_RADIAL = np.eye(14)[[3, 4, 12, 13]].sum(0) - _SCALE

AFFINE = np.eye(14)[[0, 1, 2, 7, 8, 9]]
"""A motion model: each row is one degree of freedom of a step."""
SIMILARITY = np.array([_SCALE, _ROTATION, _SHIFT_X, _SHIFT_Y])
RADIAL_AFFINE = np.vstack([AFFINE, _RADIAL])
RADIAL_SIMILARITY = np.vstack([SIMILARITY, _RADIAL])
_MAX_STEP_PIXELS = 2


class Refiner:
    """Scores and refines transforms on the thermal image's grid, resized to `side`² pixels and blurred by `sigma`."""

    def __init__(self, visible: Pyramid, thermal: Pyramid, side: int, sigma: float) -> None:
        self._visible = visible
        self._sigma = sigma
        self._aspect_ratio = thermal.aspect_ratio
        self._field = compute_orientation_field(thermal.resize_to_area(side), sigma)
        self._field_deviation = self._field.std()
        self._gradients = compute_gradients(self._field)
        height, width = self._field.shape[:2]
        self._to_pixels = build_pixel_matrix(width, height)
        self._to_normalized = np.linalg.inv(self._to_pixels)
        # Centered coordinates, in units of `side` / 2.
        self._to_centered = np.array([[2, 0, 1 - width], [0, 2, 1 - height], [0, 0, side]]) / side
        xs, ys = ((2 * np.arange(length) + 1 - length) / side for length in (width, height))
        self._x_powers = np.vander(xs, 7, increasing=True)
        self._y_powers = np.vander(ys, 7, increasing=True)
        self._distortion_per_pixel = -2 * (width**2 + height**2) / side**3
        self._grid = np.dstack(np.meshgrid((np.arange(width) + 0.5) / width, (np.arange(height) + 0.5) / height))

    def refine_transform(self, transform: Transform, model: np.ndarray = AFFINE, step_count: int = 6) -> Match:
        """Return the correlation peak that at most `step_count` steps of the motion `model` reach from `transform`."""
        visible_field = self._compute_visible_field(transform)
        best = Match(transform, -np.inf)
        for remaining_steps in range(step_count, -1, -1):
            warped = self._warp_field(visible_field, transform)
            score = float(np.vdot(warped, self._field) / self._compute_normalizer(warped))
            if score <= best.score * 1.002:
                break
            best = Match(transform, score)
            if remaining_steps:
                transform = self._take_newton_step(transform, warped, model)
        return best

    def score_transform(self, transform: Transform) -> Match:
        """Return `transform` with its score."""
        return self.refine_transform(transform, step_count=0)

    def compute_cell_scores(self, transform: Transform, cell_count: int) -> np.ndarray:
        """Return the contributions to the score of `cell_count` x `cell_count` cells of the thermal image."""
        warped = self._warp_field(self._compute_visible_field(transform), transform)
        products = (warped * self._field).sum(2) / self._compute_normalizer(warped)
        return resize_image(products, cell_count, cell_count) * (products.size / cell_count**2)

    def compute_significance(self, transform: Transform) -> float:
        """Return the correlation over its standard deviation at all shifts, which normalizes for blur."""
        warped = self._warp_field(self._compute_visible_field(transform), transform)
        shape = cv2.getOptimalDFTSize(warped.shape[0]), cv2.getOptimalDFTSize(warped.shape[1])
        correlation = correlate_spectra(compute_spectrum(warped, shape), compute_spectrum(self._field, shape))
        return float(correlation[0, 0] / (correlation.std() + 1e-6))

    def _compute_normalizer(self, warped: np.ndarray) -> float:
        return np.linalg.norm(warped) * self._field_deviation + 1e-6

    def _compute_visible_field(self, transform: Transform) -> np.ndarray:
        """Return the visible image's field, with pixels as large as the thermal field's under `transform`."""
        height, width = self._field.shape[:2]
        scales = np.clip(np.linalg.norm(transform.matrix[:2, :2], axis=0), 0.2, 3)
        return compute_orientation_field(
            self._visible.resize_to_size(width / scales[0], height / scales[1]), self._sigma
        )

    def _warp_field(self, visible_field: np.ndarray, transform: Transform) -> np.ndarray:
        height, width = self._field.shape[:2]
        matrix = build_pixel_matrix(*visible_field.shape[1::-1]) @ transform.matrix
        if transform.distortion:
            pixel_map = cv2.transform(transform.undistort_points(self._grid).astype(np.float32), matrix[:2])
            return cv2.remap(visible_field, pixel_map, None, cv2.INTER_LINEAR)
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(visible_field, (matrix @ self._to_normalized)[:2], (width, height), flags=flags)

    def _compute_moments(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Return the 7 x 7 sums of the fields' dot product times each product of two monomials."""
        products = first * second
        sums = self._y_powers.T @ (products[..., 0] + products[..., 1]) @ self._x_powers
        return sums[_PRODUCT_POWERS]

    def _take_newton_step(self, transform: Transform, warped: np.ndarray, model: np.ndarray) -> Transform:
        gradients = compute_gradients(warped)
        ascent = model @ np.concatenate([self._compute_moments(self._field, gradient)[2] for gradient in gradients])
        # The Hessian pairs the two images' gradients, so edges that only one of them has do not shorten the step.
        moments = [[self._compute_moments(first, second) for second in self._gradients] for first in gradients]
        hessian = model @ np.block(moments) @ model.T
        eigenvalues, eigenvectors = np.linalg.eigh(hessian + hessian.T)
        curvatures = np.maximum(np.abs(eigenvalues), 0.03 * np.abs(eigenvalues).max() + 1e-6)
        step = eigenvectors @ (2 * (eigenvectors.T @ ascent) / curvatures)
        coefficients = (step @ model).reshape(2, 7) * min(1, _MAX_STEP_PIXELS / (np.abs(step).max() + 1e-6))
        update = np.eye(3) + np.vstack([coefficients[:, :3] @ self._to_centered, np.zeros(3)])
        distortion = transform.distortion + coefficients[0, 3] * self._distortion_per_pixel
        return Transform(
            transform.matrix @ self._to_normalized @ update @ self._to_pixels,
            float(np.clip(distortion, -MAX_DISTORTION, MAX_DISTORTION)) + 0.0,
            self._aspect_ratio,
        )
