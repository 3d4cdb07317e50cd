import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fusion.ops import _kernels as kernels
from fusion.ops.grid import Grid, compute_sampled_means
from tests.images import compute_difference, generate_noise


@given(st.integers(16, 700), st.integers(16, 1500), st.integers(8, 21))
def test_strips_cover_each_row_once(height, width, cell_size):
    strips = Grid(height, width, cell_size).get_strips()
    assert [row for rows in strips for row in range(height)[rows]] == list(range(height))
    assert all(rows.start % cell_size == 0 for rows in strips)


@given(st.integers(8, 21))
def test_cell_means_match_numpy_mean(cell_size):
    image = np.random.default_rng(0).random((3 * cell_size + 1, 2 * cell_size + 3), np.float32)
    cells = Grid(*image.shape, cell_size).compute_cell_means(image)
    assert cells.shape == (4, 3)
    assert np.isclose(cells[2, 1], image[2 * cell_size : 3 * cell_size, cell_size : 2 * cell_size].mean())


@given(st.integers(8, 41), st.integers(16, 99), st.sampled_from([(), (3,)]))
def test_uint8_cell_means_match_float_cell_means(cell_size, width, channels):
    image = generate_noise(0, 16, width, *channels)
    grid = Grid(16, width, cell_size)
    expected = grid.compute_cell_means(image.astype(np.float32))
    assert compute_difference(grid.compute_cell_means(image), expected).max() <= 1.5


@given(st.integers(16, 140), st.integers(16, 140), st.integers(8, 21))
def test_edge_means_match_resized_opencv_gradient(height, width, cell_size):
    image = cv2.blur(generate_noise(0, height, width), (3, 3))
    actual = np.empty(Grid(height, width, cell_size).shape, np.uint8)
    halved = cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    gradient = cv2.morphologyEx(halved, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    kernels.compute_edge_means(image, actual)
    assert compute_difference(actual, cv2.resize(gradient, actual.shape[::-1], interpolation=cv2.INTER_AREA)).max() <= 1


@given(height=st.integers(16, 900), width=st.integers(16, 900), channel_shape=st.sampled_from([(), (3,)]))
def test_float_cell_means_mirror_the_border(height, width, channel_shape):
    image = np.random.default_rng(0).random((height, width, *channel_shape), np.float32)
    grid = Grid.from_image(image)
    padding = [(0, -height % grid.cell_size), (0, -width % grid.cell_size)] + [(0, 0)] * len(channel_shape)
    row_count, column_count = grid.shape
    cells = np.pad(image, padding, "symmetric").reshape(row_count, grid.cell_size, column_count, -1, *channel_shape)
    assert np.allclose(grid.compute_cell_means(image), cells.mean((1, 3)), atol=1e-5)


def halve_and_average(image, cell_size):
    """Return the cell means with the rounding that the stored weights were trained with."""
    padding = [(0, -length % cell_size) for length in image.shape[:2]] + [(0, 0)] * (image.ndim - 2)
    image = np.pad(image, padding, "symmetric").astype(int)
    while cell_size % 2 == 0:
        image = (image[::2, ::2] + image[::2, 1::2] + image[1::2, ::2] + image[1::2, 1::2] + 2) // 4
        cell_size //= 2
    cells = image.reshape(len(image) // cell_size, cell_size, -1, cell_size, *image.shape[2:])
    return cells.mean((1, 3)).round()


@given(st.integers(16, 99), st.integers(16, 199), st.integers(8, 41), st.sampled_from([(), (3,)]))
def test_uint8_cell_means_round_after_each_halving(height, width, cell_size, channel_shape):
    image = generate_noise(0, height, width, *channel_shape)
    assert np.array_equal(Grid(height, width, cell_size).compute_cell_means(image), halve_and_average(image, cell_size))


@given(st.integers(16, 99), st.integers(16, 199), st.integers(8, 41))
def test_blur_detail_and_excess_match_opencv(height, width, cell_size):
    image = generate_noise(0, height, width, low=150)
    blurred = np.empty_like(image)
    means = np.empty((3, *Grid(height, width, cell_size).shape), np.uint8)
    kernels.blur_with_means(image, cell_size, blurred, means[:2], 0, means.shape[1])
    kernels.compute_excess_means(image, blurred, cell_size, means[2])
    assert np.array_equal(blurred, cv2.GaussianBlur(image, (5, 5), 0))
    planes = blurred, cv2.convertScaleAbs(cv2.absdiff(image, blurred), alpha=8), cv2.subtract(blurred, image)
    assert np.array_equal(means, [halve_and_average(plane, cell_size) for plane in planes])


@given(
    st.integers(2, 40), st.integers(2, 40), st.sampled_from([(0, cv2.BORDER_REPLICATE), (1, cv2.BORDER_REFLECT_101)])
)
def test_blurred_maps_match_opencv(height, width, border):
    border_index, border_type = border
    maps = np.random.default_rng(0).random((2, height, width), np.float32)
    actual = np.empty_like(maps)
    kernels.blur_maps(maps, border_index, actual)
    assert np.allclose(actual, [cv2.GaussianBlur(each, (3, 3), 0, borderType=border_type) for each in maps])


@pytest.mark.parametrize("seed", range(8))
def test_exact_means_of_uint8_are_weighted_and_not_rounded(seed):
    generator = np.random.default_rng(seed)
    image = generator.integers(0, 256, (*generator.integers(5, 70, 2), 3), np.uint8)
    grid = Grid(*image.shape[:2], int(generator.integers(8, 20)))
    padding = [(0, -side % grid.cell_size) for side in image.shape[:2]]
    luma = np.pad(image @ [0.2, 0.7, 0.1], padding, "symmetric")
    expected = luma.reshape(grid.shape[0], grid.cell_size, grid.shape[1], -1).mean((1, 3))
    assert np.allclose(grid.compute_exact_means(image, ((0.2, 0.7, 0.1),))[..., 0], expected, atol=1e-3)


@given(st.integers(16, 300), st.integers(16, 300), st.sampled_from([(), (3,)]), st.sampled_from(["u1", "u2", "f8"]))
def test_sampled_means_average_evenly_spaced_pixels(height, width, channel_shape, dtype):
    image = generate_noise(0, height, width, *channel_shape).astype(dtype)
    samples = image[np.arange(12) * height // 12][:, np.arange(20) * width // 20]
    expected = samples.reshape(3, 4, 5, 4, *channel_shape).mean((1, 3))
    assert np.allclose(compute_sampled_means(image, (3, 5), 4), expected)
