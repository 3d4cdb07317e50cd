"""Select the region of a partly transparent image to score. Most metrics need complete windows of valid pixels."""

import numpy as np


def find_largest_rectangle(mask: np.ndarray) -> tuple[slice, slice]:
    """Return the rows and columns of the largest rectangle in which the H x W bool `mask` is True throughout."""
    width = mask.shape[1]
    columns = np.arange(width)
    # For each column: the height of the run that ends in this row, and the column range of a rectangle of that height.
    heights = np.zeros(width, np.int64)
    starts = np.zeros(width, np.int64)
    stops = np.full(width, width)
    largest_area = 0
    rectangle = (slice(0, 0), slice(0, 0))
    for row_index, row in enumerate(mask):
        run_starts = np.maximum.accumulate(np.where(row, 0, columns + 1))
        run_stops = np.minimum.accumulate(np.where(row, width, columns)[::-1])[::-1]
        heights = np.where(row, heights + 1, 0)
        starts = np.where(row, np.maximum(starts, run_starts), 0)
        stops = np.where(row, np.minimum(stops, run_stops), width)
        areas = heights * (stops - starts)
        column = areas.argmax()
        if areas[column] > largest_area:
            largest_area = areas[column]
            rows = slice(row_index + 1 - int(heights[column]), row_index + 1)
            rectangle = rows, slice(int(starts[column]), int(stops[column]))
    return rectangle
