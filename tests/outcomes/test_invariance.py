"""Changes that must not matter, on logs with random sets of roles. They need no truth."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import selective_eval as se
from benchmarks.role_pairs import evaluated
from benchmarks.role_worlds import ROLES, World, world

_FREE = sorted(set(ROLES) - {"wanted", "failure-0", "counts", "weights"})
roles = st.sets(st.sampled_from(_FREE), min_size=2)
few = settings(max_examples=6)


def answers(found, on):
    """The kernel method stands in for a sampler wherever a decider refused."""
    is_pure = "cut-off" in on and not on & {"deciders", "overrides"}
    return evaluated(found, on, methods="extrapolation" if is_pure else "kernel")


def figures(result):
    return pd.concat([result.swaps(), result.compare()]).dropna(subset="estimate").reset_index()


def assert_alike(first, second):
    """Within a quarter of the range, which is what drawing again can move a figure."""
    first, second = figures(first), figures(second)
    room = np.maximum(*(one["upper"] - one["lower"] for one in (first, second))) / 4 + 1e-6
    assert first["lower"].isna().equals(second["lower"].isna())
    assert (abs(first["estimate"] - second["estimate"]) <= room)[room.notna()].all()


@few
@given(roles)
def test_swapping_the_labels(on):
    first, second = (answers(world(one, 1_000, 1_500), one) for one in (on, on | {"failure-0"}))
    pd.testing.assert_frame_equal(figures(first), figures(second))


@few
@given(roles)
def test_reordering_the_rows(on):
    found = world(on, 1_001, 1_500)
    shuffled = World(found.table.sample(frac=1, random_state=0), found.options, found.truth)
    first, second = answers(found, on), answers(shuffled, on)
    assert_alike(first, second)
    assert first.incumbent == pytest.approx(second.incumbent, abs=1e-6)


@few
@given(roles)
def test_duplicating_rows_or_weighting_them(on):
    found = world(on, 1_002, 1_500)
    times = 1 + 1 * (found.table["a"] > 0) + (found.table["outcome"] == "0")
    weighted = World(found.table.assign(w=times), found.options | {"weight": "w"}, found.truth)
    repeated = World(found.table.loc[found.table.index.repeat(times)], found.options, found.truth)
    assert_alike(answers(weighted, on), answers(repeated, on))


@few
@given(roles)
def test_saving_and_loading(tmp_path_factory, on):
    found = answers(world(on, 1_003, 1_500), on)
    loaded = se.load(found.save(tmp_path_factory.mktemp("saved") / "evaluation.nc"))
    pd.testing.assert_frame_equal(figures(loaded), figures(found))
