"""The windowed metrics against their definitions, evaluated in float64 on explicit patches, without OpenCV."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from skimage.metrics import structural_similarity

from fusion import metrics
from tests.images import generate_noise

SOBEL_X = np.outer([1, 2, 1], [-1, 0, 1])


def _create_gaussian_window(size, sigma):
    weights = np.exp(-((np.arange(size) - size // 2) ** 2) / (2 * sigma**2))
    return np.outer(weights, weights) / weights.sum() ** 2


def _sum_patches(patches):
    return patches.sum((-2, -1), keepdims=True)


def _filter_plane(plane, window, padding=None):
    if padding:
        plane = np.pad(plane, len(window) // 2, padding)
    return np.einsum("ijkl,kl->ij", sliding_window_view(plane, window.shape), window)


def _blur_plane(plane, sigma):
    return _filter_plane(plane, _create_gaussian_window(int(8 * sigma) + 1, sigma), "reflect")


def _extract_centered_patches(plane, window):
    patches = sliding_window_view(plane, window.shape)
    return patches - _sum_patches(patches * window)


def _compute_complex_gradient(plane, padding):
    """Return the Sobel gradient as dx + i dy."""
    return _filter_plane(plane, SOBEL_X, padding) + 1j * _filter_plane(plane, SOBEL_X.T, padding)


def _compute_magnitude_ratio(first, second):
    return np.minimum(abs(first), abs(second)) / np.maximum(abs(first), abs(second)).clip(1e-9)


def _compute_qabf(fused, first, second):
    def compute_orientation(gradient):
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.where(gradient.real == 0, np.pi / 2, np.arctan(-gradient.imag / gradient.real))

    fused_gradient = _compute_complex_gradient(fused, "constant")
    gradients = np.stack([_compute_complex_gradient(source, "constant") for source in (first, second)])
    is_equal = np.isclose(abs(gradients), abs(fused_gradient), rtol=1e-12)
    strength = np.where(is_equal, abs(gradients), _compute_magnitude_ratio(gradients, fused_gradient))
    orientation = 1 - abs(compute_orientation(gradients) - compute_orientation(fused_gradient)) / (np.pi / 2)
    preservation = 0.9994 / (1 + np.exp(-15 * (strength - 0.5))) * 0.9879 / (1 + np.exp(-22 * (orientation - 0.8)))
    return np.average(preservation, weights=abs(gradients))


def _compute_nabf(fused, first, second):
    fused_gradient, *gradients = (_compute_complex_gradient(plane, "reflect") / 8 for plane in (fused, first, second))
    gradients = np.stack(gradients)
    strength = _compute_magnitude_ratio(gradients, fused_gradient)
    angle = np.arctan2(gradients.real, gradients.imag) - np.arctan2(fused_gradient.real, fused_gradient.imag)
    orientation = np.arcsin(abs(np.cos(angle))) / (np.pi / 2)
    preservation = 0.9999 / (1 + np.exp(-19 * (strength - 0.5))) * 0.9995 / (1 + np.exp(-22 * (orientation - 0.5)))
    is_artifact = abs(fused_gradient) > abs(gradients).max(0) + 1e-9
    weights = np.where(abs(gradients) < 2, 0.001, abs(gradients) ** 1.5)
    return np.average(is_artifact * (1 - np.sqrt(preservation)), weights=weights)


def _compute_mef_ssim(fused, first, second):
    def compute_norm(patches):
        return np.sqrt(_sum_patches(patches**2))

    sources = np.stack([_extract_centered_patches(source, np.full((11, 11), 1 / 121)) for source in (first, second)])
    contrasts = compute_norm(sources)
    consistency = compute_norm(sources.sum(0)) / contrasts.sum(0)
    weights = contrasts ** np.tan(np.pi / 2 * consistency).clip(0, 10)
    structure = (weights * sources / contrasts).sum(0)
    reference = contrasts.max(0) * structure / compute_norm(structure)

    window = _create_gaussian_window(11, 1.5)
    reference -= _sum_patches(reference * window)
    patches = _extract_centered_patches(fused, window)
    c2 = (0.03 * 255) ** 2
    numerator = 2 * _sum_patches(window * reference * patches) + c2
    return np.mean(numerator / (_sum_patches(window * (reference**2 + patches**2)) + c2))


def _compute_ms_ssim(*planes):
    exponents = np.array([0.0448, 0.2856, 0.3001])
    scores = []
    for factor in 1, 2, 4:
        scaled = (plane.reshape(len(plane) // factor, factor, -1, factor).mean((1, 3)) for plane in planes)
        scores.append(_compute_mef_ssim(*scaled))
    return np.prod(np.power(scores, exponents / exponents.sum()))


def _compute_source_vif(fused, source):
    fused_information = 0
    source_information = 0
    for size in 17, 9, 5, 3:
        window = _create_gaussian_window(size, size / 5)
        if size != 17:
            fused, source = (_filter_plane(plane, window)[::2, ::2] for plane in (fused, source))
        fused_patches, source_patches = (_extract_centered_patches(plane, window) for plane in (fused, source))
        variance = _sum_patches(window * source_patches**2)
        gain = (_sum_patches(window * source_patches * fused_patches) / variance).clip(0)
        distortion_variance = _sum_patches(window * (fused_patches - gain * source_patches) ** 2)
        fused_information += np.log2(1 + gain**2 * variance / (distortion_variance + 2)).sum()
        source_information += np.log2(1 + variance / 2).sum()
    return fused_information / source_information


def _compute_vif(fused, first, second):
    return _compute_source_vif(fused, first) + _compute_source_vif(fused, second)


def _compute_shadow_mask(plane, fraction):
    illumination = _blur_plane(plane, 8)
    return illumination <= np.quantile(illumination, fraction)


def _compute_shadow_gain(fused, visible):
    gradients = (_compute_complex_gradient(_blur_plane(plane, 1.5), "reflect") for plane in (fused, visible))
    fused_gradient, visible_gradient = gradients
    mask = _compute_shadow_mask(visible, 1 / 2) & (abs(visible_gradient) > 1e-4)
    return np.average((fused_gradient[mask] / visible_gradient[mask]).real, weights=abs(visible_gradient[mask]))


def _compute_standout(fused, source):
    box = np.full((7, 7), 1 / 49)  # An eighth of the shorter side, made odd.
    saliency = _blur_plane(source, 2) - _filter_plane(source, box, "reflect")
    return (fused - _filter_plane(fused, box, "reflect"))[saliency >= np.quantile(saliency, 0.99)].mean()


def _compute_grain(fused, scene):
    return np.median(abs(fused - _blur_plane(fused, 1))[_compute_shadow_mask(scene, 1 / 3)])


def _compute_scene_kept(fused, scene):
    return np.corrcoef(_blur_plane(fused, 4).ravel(), _blur_plane(scene, 4).ravel())[0, 1]


def _compute_ssim(fused, *sources):
    options = {"data_range": 255, "gaussian_weights": True, "use_sample_covariance": False}
    return np.mean([structural_similarity(fused, source, **options) for source in sources])


def _compute_perceived_contrast(plane):
    frequency = np.hypot(*np.meshgrid(*(np.arange(side) - side // 2 for side in plane.shape), indexing="ij")) / 15
    sensitivity = np.exp(-((frequency / 15.387) ** 2)) - 0.7622 * np.exp(-((frequency / 1.3456) ** 2))
    stretched = np.floor(255 * (plane - plane.min()) / np.ptp(plane) + 0.5)
    filtered = np.fft.ifft2(np.fft.fft2(stretched) * np.fft.ifftshift(sensitivity)).real
    squared_radius = ((np.indices((31, 31)) - 15) ** 2).sum(0)
    windows = (np.exp(-squared_radius / (2 * variance)) / (2 * np.pi * variance) for variance in (4, 16))
    center, surround = (_filter_plane(filtered, window, "constant") for window in windows)
    contrast = abs(center / surround - 1)
    return contrast**3 / (contrast**2 + 1e-4)


def _compute_qcb(*planes):
    fused, *sources = map(_compute_perceived_contrast, planes)
    preservation = [np.minimum(source / fused, fused / source) for source in sources]
    return np.average(preservation, axis=0, weights=np.square(sources)).mean()


@pytest.mark.parametrize(
    ("metric", "compute_expected", "argument_count"),
    [
        (metrics.qabf, _compute_qabf, 3),
        (metrics.nabf, _compute_nabf, 3),
        (metrics.ms_ssim, _compute_ms_ssim, 3),
        (metrics.ssim, _compute_ssim, 3),
        (metrics.qcb, _compute_qcb, 3),
        (metrics.vif, _compute_vif, 3),
        (metrics.shadow_gain, _compute_shadow_gain, 2),
        (metrics.standout, _compute_standout, 2),
        (metrics.grain, _compute_grain, 2),
        (metrics.scene_kept, _compute_scene_kept, 2),
    ],
)
def test_metric_matches_its_definition(metric, compute_expected, argument_count):
    first = generate_noise(0, 52, 68, high=200)
    second = first // 3 + generate_noise(1, 52, 68, high=120)
    fused = np.maximum(first, second) + generate_noise(2, 52, 68, high=40)
    planes = (fused, first, second)[:argument_count]
    expected = compute_expected(*(plane.astype(float) for plane in planes))
    assert metric(*planes) == pytest.approx(expected, rel=1e-4)
