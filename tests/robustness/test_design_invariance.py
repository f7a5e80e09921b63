"""What must hold of every baseline, bound and design check, on logs of awkward shapes."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from selective_eval.checks.design import design_checks
from selective_eval.checks.leniency import lenient_rate
from selective_eval.log.decision_log import DecisionLog
from selective_eval.log.known import KnownOutcomes
from selective_eval.methods import registry
from selective_eval.methods.settings import CurveSettings
from selective_eval.outcomes.stages import Stages

RATES = np.array([0.01, 0.3, 0.5, 1.0])
METHODS = {name: x.curve for name, x in registry.METHODS.items() if x.curve and not x.needs_proxy}


@st.composite
def logs(draw):
    """Tied scores, gaps, pending cases, and deciders with one case or who accept all or none."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    cases, deciders = draw(st.sampled_from([500, 60, 8])), draw(st.sampled_from([6, 40, 300, 1]))
    decider, x = rng.integers(deciders, size=cases), rng.standard_normal(cases).round(1)
    table = pd.DataFrame(
        {
            "decider": decider,
            "score": x,
            "x": np.where(rng.random(cases) < 0.1, np.nan, x),
            "kind": rng.choice(list("abc"), cases, p=[0.6, 0.38, 0.02]),
            "court": np.where(decider == 0, 9, rng.integers(3, size=cases)),
            "weight": rng.choice([1.0, 2.5], cases),
            "accepted": rng.random(cases) < rng.choice([0, 0.3, 0.8, 1], deciders)[decider],
            "failed": np.where(rng.random(cases) < 0.1, np.nan, rng.normal(x) > 0),
        }
    )
    table.loc[:2, ["accepted", "failed", "x"]] = [[True, 1, 0.0], [True, 0, 1.0], [False, 0, 2.0]]
    optional = {"decider": "decider", "features": ["x", "kind"], "strata": ["court"]}
    optional["weight"] = "weight"
    left_out = draw(st.sets(st.sampled_from(sorted(optional)), max_size=3))
    return table, {role: value for role, value in optional.items() if role not in left_out}


def everything(table, roles):
    log = DecisionLog(table, decision="accepted", outcome="failed", **roles)
    risk = table["score"].to_numpy()
    curves = {
        name: method(Stages.of(log), risk, RATES, CurveSettings())
        for name, method in METHODS.items()
    }
    return curves, design_checks(log, KnownOutcomes.observed(log)), lenient_rate(log)


def flattened(details, path=()):
    if not isinstance(details, dict):
        return {path: str(details) if isinstance(details, list) else details}
    return {k: v for key in details for k, v in flattened(details[key], (*path, key)).items()}


@given(logs())
def test_order_names_and_units_change_nothing(example):
    table, roles = example
    other = table.sample(frac=1, random_state=1).iloc[:, ::-1]
    other = other.assign(decider=[f"j{(7 * k) % 307}" for k in other["decider"]])
    other = other.assign(x=1_000 * other["x"] + 5, score=np.exp(other["score"]))
    other = other.assign(weight=other["weight"] / 7)
    reordered = {k: v[::-1] if isinstance(v, list) else v for k, v in roles.items()}
    (curves, checks, lenient), again = everything(table, roles), everything(other, reordered)
    for name, curve in curves.items():
        for part in ("estimate", "lower", "upper"):
            found = getattr(again[0][name], part)
            assert_allclose(found, getattr(curve, part), atol=1e-7, err_msg=name)
    for check, twin in zip(checks, again[1], strict=True):
        assert twin.status == check.status
        assert flattened(twin.details) == pytest.approx(flattened(check.details), abs=1e-7)
    assert again[2] == pytest.approx(lenient)


@given(logs())
def test_results_are_possible_and_ready_for_json(example):
    curves, checks, lenient = everything(*example)
    robust, worst = curves["robust-range"], curves["worst-case"]
    assert (np.diff([worst.lower, robust.lower, robust.upper, worst.upper], axis=0) >= 0).all()
    for curve in curves.values():
        assert not ((curve.estimate < 0) | (curve.estimate > RATES + 1e-9)).any()
    details = [check.details for check in checks]
    assert json.loads(json.dumps(details, allow_nan=False)) == details
    assert 0 <= lenient <= 1
