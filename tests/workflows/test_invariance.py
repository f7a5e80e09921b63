"""Order, names and units change neither what is read nor any estimate that needs no sampling."""

import numpy as np
import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st

from selective_eval import check, evaluate, simulate_log
from selective_eval.methods.registry import METHODS, USUAL_METHODS


def coarse_table(seed):
    """Coarse values, so that there are tied scores, twins and deciders of equal leniency."""
    table, rng = simulate_log(cases=400, deciders=8, seed=seed), np.random.default_rng([seed, 1])
    return table.assign(
        x=table["x"].round(),
        score=(table["x"] + rng.normal(size=400)).round(),
        home=rng.choice(["own", "rent"], 400),
        court=np.where(table["decider"] < "D5", "north", "south"),
    )


def findings(table, features, scores):
    roles = {"decision": "accepted", "outcome": "failed", "decider": "decider", "strata": "court"}
    methods = [name for name in USUAL_METHODS if not METHODS[name].imputes]
    result = evaluate(
        table, **roles, features=features, scores=scores, methods=methods, progress=False
    )
    read = check(table, **roles, features=features)
    statuses = [one["status"] for one in read.pop("checks")]
    return result.curve, statuses, read


@settings(max_examples=8)
@given(st.integers(0, 999), st.sampled_from([1e-3, 12.0, 1e5]), st.sampled_from([None, "score"]))
def test_order_names_and_units_change_nothing(seed, unit, scores):
    table = coarse_table(seed)
    names = dict(zip(sorted(set(table["decider"])), "hcafbgde", strict=True))
    changed = table.sample(frac=1, random_state=seed).iloc[:, ::-1].reset_index(drop=True)
    changed = changed.assign(decider=changed["decider"].map(names), x=changed["x"] * unit)
    curve, statuses, read = findings(table, ["x", "home"], scores)
    other_curve, other_statuses, other_read = findings(changed, ["home", "x"], scores)
    pd.testing.assert_frame_equal(curve, other_curve, atol=1e-8)
    assert statuses == other_statuses
    other_read["features"]["x"]["mean"] = round(other_read["features"]["x"]["mean"] / unit, 9)
    assert read == other_read
