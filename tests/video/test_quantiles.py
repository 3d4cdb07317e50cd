"""The quantile kernel agrees with sorting."""

import numpy as np
import pytest

from fusion.video.quantiles import compute_quantiles

FRACTIONS = (0, 0.03, 0.35, 0.5, 0.9, 1)


@pytest.mark.parametrize("seed", range(20))
def test_quantiles_equal_those_of_numpy(seed):
    generator = np.random.default_rng(seed)
    values = generator.normal(0, 10.0 ** generator.integers(-3, 30), generator.integers(1, 300)).astype(np.float32)
    extremes = generator.choice([np.nan, -np.nan, np.inf, -np.inf, 0, -0.0, values[0]], seed).astype(np.float32)
    values = generator.permutation(np.concatenate([values, extremes]))
    assert compute_quantiles(values, *FRACTIONS) == np.nanquantile(values, FRACTIONS, method="nearest").tolist()


@pytest.mark.parametrize("values", [[], [np.nan, np.nan]])
def test_quantiles_without_values_are_zero(values):
    assert compute_quantiles(np.array(values), 0, 1) == [0, 0]
