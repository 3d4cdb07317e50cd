import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fusion
from benchmarks import align as benchmark
from fusion.registration import estimation, selection
from fusion.registration.geometry import compute_corner_distance
from fusion.registration.selection import select_alignment
from fusion.registration.verification import is_registered
from fusion.registry import NIGHT
from tests.images import generate_noise, load_small_pair
from tests.registration.pairs import NAMES, THERMAL, VISIBLE

DARK = (VISIBLE * 0.2 + np.random.default_rng(0).normal(0, 3, VISIBLE.shape)).clip(0, 255).astype(np.uint8)


@pytest.fixture
def search_forbidden(monkeypatch):
    monkeypatch.setattr(estimation, "search_matches", lambda *_: pytest.fail("the full search ran"))


@pytest.mark.parametrize(
    ("pair", "expected"),
    [
        benchmark.shift_pair(VISIBLE, THERMAL, 0.025, 0),
        benchmark.shift_pair(DARK, THERMAL, 0.06, 2),
        benchmark.zoom_pair(VISIBLE, THERMAL, 0.94),
        benchmark.zoom_pair(VISIBLE, THERMAL, 0.8),
    ],
    ids=["small shift", "dark", "small zoom", "zoom"],
)
def test_offset_pair_is_aligned_with_note(pair, expected):
    scene = fusion.prepare_night(*pair)
    assert compute_corner_distance(scene.alignment.transform, expected) < 0.004
    [note] = scene.notes
    assert "were aligned" in note
    assert "--align resize" in note


@given(offset=st.floats(0.025, 0.2), angle=st.floats(0, 2 * np.pi))
def test_check_detects_any_shift_over_limit(offset, angle):
    assert not is_registered(*benchmark.shift_pair(VISIBLE, THERMAL, offset, angle)[0])


def test_small_offset_is_aligned_only_on_request():
    pair, expected = benchmark.shift_pair(VISIBLE, THERMAL, 0.018, 0)
    assert np.array_equal(fusion.prepare_night(*pair).second, pair[1])
    assert compute_corner_distance(fusion.prepare_night(*pair, align="auto").alignment.transform, expected) < 0.003


@pytest.mark.usefixtures("search_forbidden")
def test_resize_mode_skips_registration_check(monkeypatch):
    monkeypatch.setattr(selection, "is_registered", lambda *_: pytest.fail("the check ran"))
    shifted = np.roll(THERMAL, 30, axis=1)
    assert np.array_equal(fusion.prepare_night(VISIBLE, shifted, align="resize").second, shifted)


@pytest.mark.parametrize(
    "pair",
    [
        (VISIBLE, THERMAL),
        (VISIBLE, 255 - THERMAL),
        (DARK, THERMAL),
        load_small_pair(NIGHT, 1280, 1024, index=1),
        load_small_pair(NIGHT),
        benchmark.zoom_pair(VISIBLE, THERMAL, 0.962)[0],
        (generate_noise(0, 480, 640, 3, high=6), THERMAL),
        (np.zeros_like(VISIBLE), THERMAL),
        (VISIBLE, np.full_like(THERMAL, 77)),
        (generate_noise(0, 64, 4000), generate_noise(1, 64, 4000)),
        (VISIBLE[:16, :16], THERMAL[16:32, :16]),
    ],
    ids=["example", "black hot", "dark", "large", "small", "near limit", "noise", "black", "flat", "strip", "tiny"],
)
@pytest.mark.usefixtures("search_forbidden")
@pytest.mark.filterwarnings("error")
def test_registered_or_empty_pair_is_unchanged_without_search(pair):
    alignment, notes = select_alignment(*pair, NAMES, None)
    assert np.array_equal(alignment.matrix, np.eye(3))
    assert notes == ()


def test_unrelated_pair_is_unchanged():
    alignment, notes = select_alignment(VISIBLE, THERMAL[::-1], NAMES, None)
    assert alignment.only_resizes
    assert notes == ()


def test_foreground_parallax_keeps_identity_alignment():
    thermal = THERMAL.copy()
    thermal[:, :360] = np.roll(THERMAL, 26, axis=1)[:, :360]
    assert not is_registered(VISIBLE, thermal)
    assert select_alignment(VISIBLE, thermal, NAMES, None)[0].only_resizes


@pytest.mark.parametrize("split", ["test", "detection"])
@pytest.mark.usefixtures("search_forbidden")
def test_real_registered_pairs_are_unchanged_without_search(data, split):
    pairs = (pair for _, pairs in benchmark.read_data_sets(data / "night" / split) for pair in pairs)
    unchanged = [select_alignment(*pair, NAMES, None)[0].only_resizes for pair in pairs]
    assert len(unchanged) >= 50
    assert all(unchanged)
