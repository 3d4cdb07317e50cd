import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fusion
from benchmarks import align as benchmark
from fusion import InputError
from fusion.registration.geometry import compute_corner_distance
from tests.images import generate_noise
from tests.registration.pairs import CROP, THERMAL, VISIBLE, build_centered_transform


@settings(max_examples=6)
@given(seed=st.integers(0, 999), inverted=st.booleans())
def test_random_warp_is_recovered(seed, inverted):
    thermal = 255 - THERMAL if inverted else THERMAL
    assert (
        benchmark.evaluate_alignment(VISIBLE, *benchmark.apply_random_warp(thermal, np.random.default_rng(seed))).error
        < 0.004
    )


@pytest.mark.parametrize(("coverage", "stretch"), [(0.3, 1), (0.7, 1.25), (0.7, 0.8), (1.5, 1)])
def test_narrow_wide_and_stretched_views_are_aligned(coverage, stretch):
    def crop_center(image, fraction):
        top = round(240 * (1 - fraction))
        left = round(320 * (1 - fraction))
        return image[top : 480 - top, left : 640 - left]

    thermal = cv2.resize(
        crop_center(THERMAL, min(1, coverage)), (160, round(120 * stretch)), interpolation=cv2.INTER_AREA
    )
    scene = fusion.prepare_night(crop_center(VISIBLE, min(1, 1 / coverage)), thermal)
    assert compute_corner_distance(scene.alignment.transform, build_centered_transform(coverage)) < 0.008
    assert not scene.notes


@pytest.mark.parametrize("distortion", [-0.22, -0.08, 0.12])
def test_lens_distortion_is_fitted(distortion):
    expected = build_centered_transform(0.7, distortion)
    scene = fusion.prepare_night(VISIBLE, benchmark.render_view(THERMAL, expected, 320, 240))
    assert scene.alignment.distortion == pytest.approx(distortion, abs=0.02)
    assert compute_corner_distance(scene.alignment.transform, expected) < 0.005
    assert np.corrcoef(scene.second.ravel(), THERMAL[scene.alignment.compute_overlap()].ravel())[0, 1] > 0.98


def test_polynomial_lens_distortion_is_fitted():
    def map_to_visible(points):
        offsets = points - (159.5, 119.5)
        return (319.5, 239.5) + 1.5 * offsets * (1 + 0.12 * (offsets**2).sum(-1, keepdims=True) / 200**2)

    grid = np.dstack(np.meshgrid(np.arange(320), np.arange(240)))
    thermal = cv2.remap(THERMAL, map_to_visible(grid).astype(np.float32), None, cv2.INTER_LINEAR)
    points = grid[::239, ::29].reshape(-1, 2)
    errors = fusion.prepare_night(VISIBLE, thermal).alignment.map_points(points) - map_to_visible(points)
    assert np.linalg.norm(errors, axis=1).max() < 0.005 * 800


def test_undistorted_pair_has_zero_distortion():
    assert fusion.prepare_night(VISIBLE, CROP).alignment.distortion == 0


def test_smaller_image_of_same_view_keeps_whole_frame():
    thermal = cv2.resize(THERMAL, (320, 240), interpolation=cv2.INTER_AREA)
    result = fusion.fuse_night(VISIBLE, thermal)
    assert result.image.shape == VISIBLE.shape
    assert result.notes == ()


@pytest.mark.parametrize(
    "unrelated", [THERMAL[::-1], generate_noise(0, 480, 640), np.zeros_like(THERMAL)], ids=["flipped", "noise", "flat"]
)
@pytest.mark.filterwarnings("error")
def test_low_confidence_alignment_adds_note(unrelated):
    result = fusion.fuse_night(VISIBLE, unrelated[::2, ::2])
    assert result.image.shape == VISIBLE.shape
    assert "no confident match" in result.notes[0]
    with pytest.raises(InputError, match=r"no confident match.*matching points.*FILE\.json.*resize"):
        fusion.fuse_night(VISIBLE, unrelated[:, :400])


def test_periodic_pattern_has_no_confident_match():
    board = np.kron(np.indices((24, 32)).sum(0) % 2, np.full((20, 20), 200)).astype(np.uint8)
    with pytest.raises(InputError, match="no confident match"):
        fusion.fuse_night(cv2.merge([board] * 3), board[:200, :200])


def test_alignment_accuracy_meets_benchmark_targets(data):
    errors = {name: np.array(cases)[:, 0] for name, cases in benchmark.evaluate_data_sets(data / "night/test", 5)}
    pooled = np.concatenate([errors[name] for name in ("llvip", "m3fd", "roadscene")])
    assert (errors["msrs"] < benchmark.MAX_ACCURATE_ERROR).mean() >= 0.5
    assert (pooled < benchmark.MAX_ACCURATE_ERROR).mean() >= 0.85
    assert (np.concatenate(list(errors.values())) > benchmark.MAX_ACCEPTABLE_ERROR).mean() <= 0.03


@pytest.mark.parametrize("name", ["FLIR_05164", "FLIR_06832"])
def test_real_unregistered_pairs_match_published_registration(data, name):
    directory = data / "camera/unregistered-pair"
    scene = fusion.prepare_night(directory / f"{name}_visible.jpg", directory / f"{name}_thermal.png")
    [path] = data.glob(f"night/*/roadscene/infrared/{name}.*")
    expected = cv2.imread(str(path), cv2.IMREAD_GRAYSCALE)
    actual = cv2.resize(scene.second, expected.shape[::-1], interpolation=cv2.INTER_AREA)
    assert not scene.notes
    assert np.corrcoef(actual.ravel(), expected.ravel())[0, 1] > 0.9


def test_real_pairs_of_same_lens_have_consistent_distortion(data):
    paths = [sorted((data / "camera/unregistered-drone" / name).iterdir()) for name in ("visible", "infrared")]
    distortions = [fusion.prepare_night(*pair).alignment.distortion for pair in zip(*paths, strict=True)]
    assert max(distortions) < -0.1
    assert np.ptp(distortions) < 0.02
