"""The search's parts, against slow plain twins."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import selective_eval as se
from selective_eval.evaluate.recommending import adviser_of
from selective_eval.evaluate.result import assessment_of
from selective_eval.simulate.lender import LENDER_OPTIONS, simulate_lender
from selective_eval.strategies import families
from selective_eval.strategies.bands import Bands
from selective_eval.strategies.rules import ACCEPT, REFUSE, Rule
from selective_eval.strategies.trees import Trees, splits_of

SEEDS = st.integers(0, 10_000)


def mixed_table(rng, size):
    table = pd.DataFrame({"x": rng.normal(size=size), "flag": 1.0 * rng.integers(2, size=size)})
    table["tied"] = rng.poisson(1, size) * np.where(rng.random(size) < 0.1, np.nan, 1)
    table["kind"] = pd.Categorical(rng.choice(["a", "b", "c", None], size))
    table["grade"] = pd.Categorical(rng.choice(list("ABCD"), size), list("ABCD"), ordered=True)
    return table


@given(SEEDS, st.sampled_from([1, -1]))
def test_the_conditions_of_some_bands_pick_just_their_cases(seed, sign):
    table = mixed_table(np.random.default_rng(seed), 120)
    for _, column in table.items():
        bands = Bands.of(column, 5, sign)
        for first, last in zip(*np.triu_indices(len(bands)), strict=True):
            picked = Rule(bands.among(range(first, last + 1)), ACCEPT).holds(table)
            assert (picked == ((first <= bands.band) & (bands.band <= last))).all()


@given(SEEDS)
def test_no_tree_of_depth_two_beats_the_one_that_is_found(seed):
    rng = np.random.default_rng(seed)
    table, scores = mixed_table(rng, 300), rng.normal(size=(300, 3))
    splits = [split for _, column in table.items() for split in splits_of(Bands.of(column, 3))]
    sides = [np.ones(300, bool), *(split.marks for split in splits)]

    def leaf(rows):
        return -np.inf if 0 < rows.sum() < 20 else scores[rows].sum(axis=0).max()

    def branch(rows):
        return max(leaf(rows & side) + leaf(rows & ~side) for side in sides)

    actions = Trees(splits, scores).best(np.eye(3), "012").actions(table).astype(int)
    best = max(branch(side) + branch(~side) for side in sides)
    assert scores[np.arange(300), actions].sum() == pytest.approx(best)


@given(SEEDS, st.booleans())
def test_thresholds_by_segment_are_the_best_of_all_that_are_allowed(seed, is_monotone):
    up_to, beyond = np.random.default_rng(seed).normal(size=(2, 1, 3, 4))

    def total(pairs):
        return sum(up_to[0, s, a] + beyond[0, s, k] for s, (a, k) in enumerate(pairs))

    every = product([(a, k) for a in range(4) for k in range(a, 4)], repeat=3)
    allowed = [x for x in every if not is_monotone or (np.diff(x, axis=0) <= 0).all()]
    (accepted,), (kept,) = families._best_thresholds(up_to, beyond, is_monotone)
    assert tuple(zip(accepted, kept, strict=True)) == max(allowed, key=total)


@pytest.mark.parametrize("unscored", ["refer", "refuse"])
def test_each_finalists_sums_are_those_of_applying_its_rules_case_by_case(unscored):
    table = simulate_lender(2_000, seed=3)
    table["region"] = np.resize(["north", "south", "east"], len(table))
    table.loc[::17, "new_points"] = np.nan
    table.loc[table["insolvent"] == 1, ["approved", "failed"]] = 0, pd.NA
    options = LENDER_OPTIONS | {"features": ["income", "region"], "methods": "cfbi-probit"}
    options["sampler"] = {"chains": 2, "draws": 100}
    result = se.evaluate(
        table, **options, unscored=unscored, split_on=["region", "income"], progress=False
    )
    search = adviser_of(assessment_of(result)).search
    effects, cases = search.effects, search.effects.cases
    assert tuple(search.finalists) == families.FAMILIES
    for found in search.finalists.values():
        actions = found.strategy.actions(search.space.table)
        accepted = ((actions == ACCEPT) | cases.accepted & (actions != REFUSE)) & ~cases.knocked_out
        change = 1.0 * accepted - cases.accepted
        profit = np.mean(change * (400 * (1 - cases.chance) - 2_500 * cases.chance))
        assert effects.expected_value(found.totals) == pytest.approx(profit)
        assert effects.volume_change(found.totals) == pytest.approx(change.mean())
        decided = np.mean((actions != "refer") | cases.knocked_out)
        assert effects.column(found.totals, "decided") == pytest.approx(decided)
        if "new_points" in found.strategy.columns and found.strategy.family != "tree":
            blank = search.space.table["new_points"].isna()
            assert set(actions[blank]) == {unscored}
