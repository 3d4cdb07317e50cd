from itertools import combinations, product

from hypothesis import given
from hypothesis.extra.numpy import array_shapes, arrays
from hypothesis.strategies import booleans, nothing

from fusion.evaluation.opaque_region import find_largest_rectangle


@given(arrays(bool, array_shapes(min_dims=2, max_dims=2, max_side=7), elements=booleans(), fill=nothing()))
def test_largest_rectangle_equals_exhaustive_search(mask):
    row_ranges, column_ranges = (combinations(range(side + 1), 2) for side in mask.shape)
    candidates = (mask[slice(*rows), slice(*columns)] for rows, columns in product(row_ranges, column_ranges))
    actual = mask[find_largest_rectangle(mask)]
    assert actual.all()
    assert actual.size == max((candidate.size for candidate in candidates if candidate.all()), default=0)
