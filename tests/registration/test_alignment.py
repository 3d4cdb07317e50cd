import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fusion
from fusion import Alignment, InputError
from tests.images import compute_difference
from tests.registration.pairs import CROP, CROP_MATRIX, THERMAL, VISIBLE

SIZES = (640, 480), (220, 180)
distortions = st.just(0.0) | st.floats(-0.3, 0.3)


@st.composite
def alignments(draw, scales=(1, 2)):
    """Generate an alignment of a 440x360 infrared image on a 640x480 visible image."""
    angle = draw(st.floats(-10, 10)) + draw(st.sampled_from([0, 0, 90, 180]))
    matrix = np.vstack([cv2.getRotationMatrix2D((220, 180), angle, draw(st.floats(*scales))), [0, 0, 1]])
    matrix[:2, 2] += draw(st.floats(-60, 300)), draw(st.floats(-60, 200))
    return Alignment(matrix, (640, 480), (440, 360), draw(distortions))


def test_result_is_overlap_at_visible_resolution():
    result = fusion.fuse_night(VISIBLE, CROP, align=Alignment(CROP_MATRIX, *SIZES))
    assert np.array_equal(result.views["visible"], VISIBLE[60:420, 100:540])
    assert compute_difference(result.views["infrared"], THERMAL[60:420, 100:540]).mean() < 1.5


@given(alignments(scales=(0.5, 2)))
def test_overlap_lies_within_infrared_image(alignment):
    rows, columns = alignment.compute_overlap()
    grid = np.dstack(np.meshgrid(np.arange(640), np.arange(480)))[rows, columns]
    border = np.concatenate([grid[0], grid[-1], grid[:, 0], grid[:, -1]])
    sources = alignment.transform.unmap_points((border + 0.5) / (640, 480)) * (440, 360) - 0.5
    assert ((sources > -0.501) & (sources < (439.501, 359.501))).all()


@given(alignments(scales=(0.5, 2)))
def test_warp_agrees_with_map_points(alignment):
    rows, columns = alignment.compute_overlap()
    ramps = np.meshgrid(np.arange(440, dtype=np.float32), np.arange(360, dtype=np.float32))
    interior = np.s_[3:-3:7, 3:-3:7]
    sources = np.dstack([alignment.warp(ramp) for ramp in ramps])[interior]
    expected = np.dstack(np.meshgrid(np.arange(640), np.arange(480)))[rows, columns][interior]
    assert np.abs(alignment.map_points(sources.reshape(-1, 2)) - expected.reshape(-1, 2)).max() < 0.25


def test_map_points_follows_division_model():
    alignment = Alignment(np.diag([2.0, 2, 1]), (800, 600), (400, 300), distortion=-0.2)
    # The center stays, and a corner, at radius 1, moves out by 1 / (1 - 0.2).
    assert np.allclose(alignment.map_points([(199.5, 149.5), (399.5, 299.5)]), [(399, 299), (899, 674)])


@pytest.mark.parametrize(
    "alignment",
    [
        Alignment(CROP_MATRIX + 0.01 * np.eye(3, k=1) * [1, 1, 0], *SIZES),
        Alignment(CROP_MATRIX, *SIZES, distortion=-0.1),
        Alignment(np.diag([0.4, 0.4, 1]), *SIZES),
        Alignment(np.array([[2, 0, 0.5], [0, 2, 0.5], [0, 0, 1]]), (440, 360), (220, 180)),
    ],
    ids=["affine", "distorted", "downscaled", "resized"],
)
def test_float_warp_preserves_range_and_limits_nan_propagation(alignment):
    temperatures = np.full((180, 220), 25.1, np.float32)
    temperatures[80:90, 100:110] = 85.3
    temperatures[40, 40] = np.nan
    warped = alignment.warp(temperatures)
    assert warped.dtype == np.float32
    assert warped.shape == alignment.warp(CROP).shape
    assert np.float32(25.1) <= np.nanmin(warped)
    assert 85.29 < np.nanmax(warped) <= np.float32(85.3)
    assert 1 <= np.isnan(warped).sum() <= 25


@given(distortions)
def test_adapt_to_sizes_preserves_distortion(distortion):
    alignment = Alignment(CROP_MATRIX, *SIZES, distortion)
    points = np.array([(0, 0), (219, 30), (100, 100)])
    resized = alignment.adapt_to_sizes((320, 240), (440, 360), "pair")
    assert np.allclose(resized.map_points(2 * points + 0.5), (alignment.map_points(points) - 0.5) / 2)


@pytest.mark.parametrize("distortion", [0, -0.15])
@pytest.mark.parametrize(
    ("matrix", "count"),
    [([[2, 0, 0], [0, 2, 9], [0, 0, 1]], 1), ([[3, -0.2, 0], [0.2, 3, 0], [0, 0, 1]], 2), (np.diag([3, 1, 1]), 3)],
)
def test_mend_fits_shift_similarity_or_affine_by_point_count(matrix, count, distortion):
    points = np.array([[20, 30], [200, 50], [90, 160]])[:count]
    targets = Alignment(CROP_MATRIX, *SIZES, distortion).map_points(points)
    mended = Alignment(np.array(matrix, float), *SIZES, distortion).mend(targets, points)
    assert np.allclose(mended.matrix, CROP_MATRIX)
    assert mended.distortion == distortion


@pytest.mark.parametrize(
    ("points", "message"),
    [
        ([], "shape"),
        ([(1, np.nan)], "not finite"),
        ("ab", "N x 2"),
        ([(1, 2), (3, 4)], "length of infrared_points, 1, got 2"),
    ],
)
def test_mend_rejects_invalid_points(points, message):
    with pytest.raises(InputError, match=f"visible_points.*{message}"):
        Alignment(CROP_MATRIX, *SIZES).mend(points, [(1, 2)])


def test_overlay_draws_thermal_edges_in_position():
    thermal = np.zeros((480, 640), np.uint8)
    thermal[:, 300:] = 200
    overlay = fusion.fuse_night(VISIBLE, thermal).views["alignment"]
    colored = np.flatnonzero((np.ptp(overlay, axis=2) > 0).any(axis=0))
    assert 297 <= colored.min() <= colored.max() <= 302


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "visible_points",
    [[(5, 5)] * 2, [(5, 5)] * 3, [(0, 0), (50, 50), (99, 99)], [(0, 0), (9, 9), (9, 9), (0, 0)], [(1e300, 0)] * 3],
)
def test_degenerate_visible_points_give_no_overlap(visible_points):
    infrared_points = [(0, 0), (300, 0), (0, 300), (300, 300)][: len(visible_points)]
    with pytest.raises(InputError, match="no valid overlap"):
        Alignment(np.eye(3), (640, 480), (640, 480)).mend(visible_points, infrared_points).compute_overlap()
