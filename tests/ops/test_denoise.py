import cv2
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from fusion.ops import _kernels as kernels
from fusion.ops.denoise import denoise_dolp, estimate_noise_profile
from tests.images import generate_noise


def create_noisy_pair():
    """Return DoLP and S0. DoLP has speckle where S0 is dark, and a noise-free patch of stripes where it is bright."""
    s0 = np.full((256, 384), 200, np.uint8)
    clean = np.full((256, 384), 100.0)
    s0[:, :192] = 30
    clean[96:160, 260:324:2] = 140
    clean[:, 100:192] = 170
    speckle = np.random.default_rng(0).normal(0, 15, clean.shape) * (s0 == 30)
    return (clean + speckle).round().astype(np.uint8), s0


def test_denoising_removes_speckle_and_preserves_edges_and_texture():
    dolp, s0 = create_noisy_pair()
    result = denoise_dolp(dolp, s0).astype(float)
    assert result[:, :80].std() < 0.4 * dolp[:, :80].std()
    assert result[:, 102].mean() - result[:, 97].mean() > 62
    assert result[104:152, 268:316].std() > 19


def test_residual_noise_decreases_with_strength():
    dolp, s0 = create_noisy_pair()
    assert np.array_equal(denoise_dolp(dolp, s0, 0), dolp)
    deviations = [denoise_dolp(dolp, s0, strength)[:, :80].std() for strength in (0, 0.5, 1, 2)]
    assert (np.diff(deviations) < 0).all()


@given(st.integers(4, 60), st.integers(4, 60))
def test_band_amplitude_matches_opencv_pyrdown(height, width):
    fine = generate_noise(0, height, width)
    lowpass = generate_noise(1, height, width)
    expected = cv2.pyrDown(cv2.absdiff(fine, lowpass).astype(np.float32))
    actual = np.empty_like(expected)
    kernels.compute_band_amplitude(fine, lowpass, actual)
    assert np.allclose(actual, expected)


@given(st.integers(1, 300), st.integers(1, 8), st.sampled_from([0, 250]))
def test_lower_terciles_match_stable_sort(extra_count, group_count, low):
    keys = generate_noise(0, group_count + extra_count, low=low)
    values = generate_noise(1, group_count + extra_count, low=low)
    groups = np.array_split(np.argsort(keys, kind="stable"), group_count)
    expected = [(keys[group[len(group) // 2]], np.sort(values[group])[len(group) // 3]) for group in groups]
    assert np.array_equal(kernels.compute_lower_terciles(keys, values, group_count).T, expected)


def test_noise_profile_argument_replaces_estimate():
    dolp, s0 = create_noisy_pair()
    noise_profile = estimate_noise_profile(dolp, s0)
    assert np.array_equal(denoise_dolp(dolp, s0, noise_profile=noise_profile), denoise_dolp(dolp, s0))
    assert np.array_equal(denoise_dolp(dolp, s0, noise_profile=np.zeros(256)), dolp)


@given(st.integers(4, 60), st.integers(4, 160))
def test_downsampled_plane_matches_opencv_pyrdown(height, width):
    image = generate_noise(0, height, width)
    expected = cv2.pyrDown(image)
    actual = np.empty_like(expected)
    kernels.downsample_plane(image, actual)
    assert np.array_equal(actual, expected)


@given(st.integers(3, 60), st.integers(3, 160))
def test_upsampled_plane_matches_opencv_pyrup(height, width):
    image = generate_noise(0, (height + 1) // 2, (width + 1) // 2)
    actual = np.empty((height, width), np.uint8)
    kernels.upsample_plane(image, actual)
    assert np.array_equal(actual, cv2.pyrUp(image, None, (width, height)))


@given(st.integers(1, 5), st.integers(1, 5), st.sampled_from([(0, cv2.BORDER_REPLICATE), (1, cv2.BORDER_REFLECT_101)]))
def test_blurred_maps_match_opencv_at_any_size(height, width, border):
    border_index, border_type = border
    plane = generate_noise(0, height, width).astype(np.float32)
    actual = np.empty_like(plane)
    kernels.blur_maps(plane[None], border_index, actual[None])
    assert np.allclose(actual, cv2.GaussianBlur(plane, (3, 3), 0, borderType=border_type))
