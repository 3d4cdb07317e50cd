"""FMI's edge detector, and its information measure against values of the MATLAB reference code."""

import numpy as np
import pytest

from fusion.metrics import feature_information
from tests.images import generate_noise


@pytest.mark.parametrize(("density", "expected"), [(0.1, 0.162585744), (0.5, 0.073956979)])
def test_information_of_edge_maps_equals_reference_value(density, expected, monkeypatch):
    """The values are those of analysis_fmi.m without feature extraction, in GNU Octave."""
    monkeypatch.setattr(feature_information, "_detect_edges", lambda plane: plane < density * 256)
    assert feature_information.fmi(*(generate_noise(seed, 12, 15) for seed in range(3))) == pytest.approx(expected)


def test_edges_are_thinned_and_weak_ones_are_dropped():
    plane = np.zeros((20, 40), np.uint8)
    plane[:, 10:13] = 20, 80, 140
    plane[:, 13:] = 150
    plane[:, 30:] += 5
    expected = np.indices(plane.shape)[1] == 11
    assert np.array_equal(feature_information._detect_edges(plane), expected)
    assert np.array_equal(feature_information._detect_edges(plane.T.copy()), expected.T)
