"""The differentiable filters and SSIM, against OpenCV and direct computation."""

import cv2
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from fusion.losses.filters import apply_gaussian_blur, compute_sobel, compute_ssim_maps, compute_weighted_ssim

PLANES = torch.rand(2, 23, 31, generator=torch.Generator().manual_seed(0))


def test_blur_and_sobel_match_opencv():
    plane = PLANES[1].numpy()
    expected_blur = cv2.GaussianBlur(plane, (7, 7), 1.5)[3:-3, 3:-3]
    assert np.allclose(apply_gaussian_blur(PLANES, 7, 1.5)[1], expected_blur, atol=1e-5)
    for derivative, orders in zip(compute_sobel(PLANES), [(1, 0), (0, 1)], strict=True):
        assert np.allclose(derivative[1], cv2.Sobel(plane, -1, *orders)[1:-1, 1:-1], atol=1e-5)


def test_ssim_of_one_window_matches_formula():
    x, y = PLANES[:, :11, :11].double().numpy()
    taps = cv2.getGaussianKernel(11, 1.5)
    window = (taps @ taps.T).ravel()
    mean_x = window @ x.ravel()
    mean_y = window @ y.ravel()
    (variance_x, covariance), (_, variance_y) = np.cov(x.ravel(), y.ravel(), aweights=window, bias=True)
    numerator = (2 * mean_x * mean_y + 1e-4) * (2 * covariance + 9e-4)
    denominator = (mean_x**2 + mean_y**2 + 1e-4) * (variance_x + variance_y + 9e-4)
    [(ssim_map, variance_map)] = compute_ssim_maps(PLANES[:1], PLANES[1:])
    assert ssim_map[0, 0, 0].item() == pytest.approx(numerator / denominator, abs=1e-4)
    assert variance_map[0, 0, 0].item() == pytest.approx(variance_y, abs=1e-4)


@pytest.mark.slow
@given(st.integers(11, 30), st.integers(11, 70), st.sampled_from([3, 7, 11]), st.sampled_from([1e-4, 1]))
def test_ssim_kernel_matches_differentiable_implementation(height, width, window_size, min_variance):
    first, second = torch.rand(2, 2, height, width, generator=torch.Generator().manual_seed(0))
    second[..., :8] = 0.5
    fused = 0.7 * first + 0.2 * second
    actual = compute_weighted_ssim(fused, first, second, window_size, min_variance)
    expected = compute_weighted_ssim(fused.requires_grad_(), first, second, window_size, min_variance)
    assert torch.allclose(actual, expected, atol=1e-4)
