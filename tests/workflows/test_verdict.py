from dataclasses import replace

import pandas as pd
import pytest

from selective_eval import Check
from selective_eval.checks.results import check_models_agree, check_range_agrees
from selective_eval.checks.sensitivity import Assumption, crossing, swept_assumption
from selective_eval.checks.verdict import Evidence, rule_on
from selective_eval.core.records import Vocabulary
from selective_eval.methods.registry import METHODS

SWEEP = pd.DataFrame({"rho": [0, 0.2, 0.4], "risk_ratio": [1, 1.5, 2.5], "gap": [-3, -1, 3]})
OPEN = Evidence(
    policy="p",
    baseline="(deciders)",
    equal_volume=True,
    worst_case=(-0.1, 0.2),
    robust_range=(-0.05, 0.05),
    by_model=(-0.02, 0.02),
    headline=METHODS["cfbi-flexible"],
    identified=True,
    converged=True,
    assumption=None,
    words=Vocabulary(),
)
AHEAD, BEHIND = {"by_model": (-0.05, -0.01)}, {"by_model": (0.01, 0.05)}
ASSUMED = {
    "headline": METHODS["cfbi-probit"],
    "identified": False,
    "assumption": Assumption(1, 2.5, 1.75),
}


@pytest.mark.parametrize(
    ("change", "failed", "finding", "basis"),
    [
        ({}, None, "not-established", "cfbi-flexible"),
        ({"worst_case": (-0.1, -0.01)}, "balance", "better", "worst-case"),
        ({"worst_case": (-0.1, -0.01)}, "overlap", "better", "worst-case"),
        ({"worst_case": (-0.1, -0.01)}, "leakage", "not-established", "checks"),
        ({"worst_case": (-0.1, -0.01)}, "in-sample", "not-established", "checks"),
        ({"worst_case": (-0.1, 0)}, None, "not-established", "cfbi-flexible"),
        ({"worst_case": (0.01, 0.2)}, "leakage", "worse", "worst-case"),
        ({"robust_range": (-0.1, -0.01)}, "convergence", "better", "robust-range"),
        ({"robust_range": (-0.1, -0.01)}, "balance", "not-established", "checks"),
        ({"robust_range": (-0.1, -0.01)}, "leniency-slope", "not-established", "checks"),
        (AHEAD, None, "better-under-assumption", "cfbi-flexible"),
        (AHEAD | {"converged": False}, "convergence", "not-established", "checks"),
        (AHEAD, "convergence", "better-under-assumption", "cfbi-flexible"),
        (AHEAD, "range-agreement", "not-established", "checks"),
        (AHEAD, "overlap", "not-established", "checks"),
        (BEHIND, None, "worse", "cfbi-flexible"),
        (ASSUMED | AHEAD, "leniency-spread", "better-under-assumption", "cfbi-probit"),
        (ASSUMED, None, "not-established", "cfbi-probit"),
        (ASSUMED | BEHIND, None, "worse", "cfbi-probit"),
        (
            AHEAD | {"headline": METHODS["cfbi"], "identified": False},
            None,
            "not-established",
            "cfbi",
        ),
        (AHEAD | {"identified": False}, None, "not-established", "cfbi-flexible"),
        (BEHIND | {"identified": False}, None, "not-established", "cfbi-flexible"),
    ],
)
def test_the_verdict_takes_the_weakest_assumption_that_settles_it(change, failed, finding, basis):
    ruling = rule_on(replace(OPEN, **change), [Check(failed, "fail", "")] if failed else [])
    assert ruling[:2] == (finding, basis)


def test_a_break_even_inside_the_range_is_worded_as_it_depends():
    reason = rule_on(replace(OPEN, **ASSUMED), [])[2]
    assert reason.startswith("It depends. It breaks even if refused cases are 1.75 times")
    assert "1.00 to 2.50" in reason


def test_break_even_is_interpolated_and_is_never_the_top_of_the_sweep():
    assert crossing(SWEEP, "gap") == pytest.approx((0.25, 1.75))
    assert swept_assumption(SWEEP, "gap") == Assumption(1, 2.5, 1.75)
    assert crossing(SWEEP[:2], "gap") is None
    assert swept_assumption(SWEEP[:2], "gap") == Assumption(1, 1.5, 1.75)
    assert swept_assumption(SWEEP[:1], "gap") == Assumption(1, 1, None)


def test_a_failed_check_bears_only_on_its_policy_and_those_compared_with_it():
    other = [Check("in-sample", "fail", "", {"policy": "q"})]
    assert rule_on(replace(OPEN, **AHEAD), other)[0] == "better-under-assumption"
    against_it = replace(OPEN, baseline="q", worst_case=(0.01, 0.2))
    assert rule_on(against_it, other)[:2] == ("not-established", "checks")


@pytest.mark.parametrize(
    ("lower", "statuses"), [(0.19, ("pass", "pass")), (0.21, ("warn", "fail"))]
)
def test_intervals_that_do_not_meet_are_flagged(lower, statuses):
    methods = ["cfbi-probit", "cfbi", "robust-range"]
    estimates = pd.DataFrame(
        {"method": methods, "lower": [0.1, lower, lower], "upper": [0.2, 0.3, 0.3]}
    )
    estimates = estimates.assign(policy="p", acceptance_rate=0.5)
    models = check_models_agree(estimates, "cfbi-probit", ["cfbi"], identified=True)
    assert (models.status, check_range_agrees(estimates, "cfbi-probit", True).status) == statuses
