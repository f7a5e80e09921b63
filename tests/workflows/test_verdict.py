from dataclasses import replace

import pandas as pd
import pytest

from selective_eval import Check
from selective_eval.checks.results import check_models_agree, check_range_agrees
from selective_eval.checks.verdict import Evidence, reach_verdict
from selective_eval.methods.registry import METHODS

SWEEP = pd.DataFrame(
    {
        "rho": [0, 0.2, 0.4],
        "risk_ratio": [1, 1.5, 2.5],
        "difference": [-0.03, -0.01, 0.03],
        "difference_lower": [-0.04, -0.02, 0.02],
        "difference_upper": [-0.02, 0.02, 0.04],
    }
)
OPEN = Evidence(
    policy="p",
    incumbent=(0.2, 0.2),
    worst_case=(0.1, 0.4),
    robust_range=(0.15, 0.25),
    headline=METHODS["cfbi-flexible"],
    identified=True,
    converged=True,
    failure_rate=(0.2, 0.18, 0.22),
    difference=(0, -0.02, 0.02),
    sweep=SWEEP,
)
AHEAD = {"difference": (-0.03, -0.05, -0.01)}
ASSUMED = {"headline": METHODS["cfbi-probit"], "identified": False}


@pytest.mark.parametrize(
    ("change", "failed", "finding", "basis"),
    [
        ({}, None, "not-established", "cfbi-flexible"),
        ({"worst_case": (0.1, 0.19)}, "balance", "better", "worst-case"),
        ({"worst_case": (0.1, 0.19)}, "leakage", "not-established", "checks"),
        ({"worst_case": (0.1, 0.2)}, None, "not-established", "cfbi-flexible"),
        ({"worst_case": (0.21, 0.4)}, "leakage", "worse", "worst-case"),
        ({"robust_range": (0.1, 0.19)}, "convergence", "better", "robust-range"),
        ({"robust_range": (0.1, 0.19)}, "balance", "not-established", "checks"),
        ({"robust_range": (0.1, 0.19)}, "leniency-slope", "not-established", "checks"),
        (
            {"robust_range": (0.1, 0.21), "incumbent": (0.2, 0.3)},
            None,
            "not-established",
            "cfbi-flexible",
        ),
        (AHEAD, None, "better-under-assumption", "cfbi-flexible"),
        (AHEAD | {"converged": False}, "convergence", "not-established", "checks"),
        (AHEAD, "convergence", "better-under-assumption", "cfbi-flexible"),
        (AHEAD, "range-agreement", "not-established", "checks"),
        ({"difference": (0.03, 0.01, 0.05)}, None, "worse", "cfbi-flexible"),
        (ASSUMED, "leniency-spread", "better-under-assumption", "cfbi-probit"),
        (ASSUMED | {"sweep": SWEEP[1:]}, None, "not-established", "cfbi-probit"),
        (ASSUMED | {"sweep": SWEEP[2:]}, None, "worse", "cfbi-probit"),
        (
            AHEAD | {"headline": METHODS["cfbi"], "identified": False},
            None,
            "not-established",
            "cfbi",
        ),
        (AHEAD | {"identified": False}, None, "not-established", "cfbi-flexible"),
        (
            {"difference": (0.03, 0.01, 0.05), "identified": False},
            None,
            "not-established",
            "cfbi-flexible",
        ),
    ],
)
def test_the_verdict_takes_the_weakest_assumption_that_settles_it(change, failed, finding, basis):
    verdict = reach_verdict(replace(OPEN, **change), [Check(failed, "fail", "")] if failed else [])
    assert (verdict.finding, verdict.basis) == (finding, basis)


def test_break_even_is_interpolated():
    verdict = reach_verdict(replace(OPEN, **ASSUMED), [])
    assert (verdict.break_even_rho, verdict.break_even_risk_ratio) == pytest.approx((0.25, 1.75))
    assert "at most 1.25 times" in verdict.reason


def test_one_policys_failed_check_leaves_the_others_alone():
    other = Check("score-information", "fail", "", {"policy": "q"})
    assert reach_verdict(replace(OPEN, **AHEAD), [other]).finding == "better-under-assumption"


@pytest.mark.parametrize(
    ("lower", "statuses"), [(0.19, ("pass", "pass")), (0.21, ("warn", "fail"))]
)
def test_intervals_that_do_not_meet_are_flagged(lower, statuses):
    methods = ["cfbi-probit", "cfbi", "robust-range"]
    estimates = pd.DataFrame(
        {"method": methods, "lower": [0.1, lower, lower], "upper": [0.2, 0.3, 0.3]}
    )
    estimates = estimates.assign(policy="p", acceptance_rate=0.5)
    models = check_models_agree(estimates, "cfbi-probit", ["cfbi"])
    assert (models.status, check_range_agrees(estimates, "cfbi-probit", True).status) == statuses
