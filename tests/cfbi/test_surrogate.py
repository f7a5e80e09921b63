"""A sweep under its quadratic surrogate has the posterior of plain NUTS."""

from dataclasses import replace

import arviz_stats
import numpy as np
import pytest

from selective_eval import DecisionLog, simulate_log
from selective_eval.cfbi.data import ModelData
from selective_eval.cfbi.model import EQUATIONS, Request
from selective_eval.cfbi.models.probit import PROBIT
from selective_eval.cfbi.sampling.chains import Chain, draws_of, nuts
from selective_eval.cfbi.sampling.preparing import Prepared, prepare
from selective_eval.cfbi.sampling.problem import Problem
from selective_eval.cfbi.sampling.settings import Sampler
from selective_eval.cfbi.sampling.surrogate import efficiency, resampled
from selective_eval.log.known import KnownOutcomes

FIXED = {"rho": 0.6}


def problem_of(table):
    roles = {"decision": "accepted", "outcome": "failed", "decider": "decider", "features": "x"}
    log = DecisionLog(table, **roles)
    data = ModelData.of(log, KnownOutcomes.observed(log), splines=True)
    return Problem.of(Request(PROBIT, PROBIT.priors), data)


def prepared(problem, fixed=FIXED, exact=False):
    return Prepared.from_arrays(prepare(problem, None, [fixed], 0, exact), 0)


@pytest.fixture(scope="module")
def problem():
    return problem_of(simulate_log(cases=3_200, deciders=8, seed=5))


@pytest.fixture(scope="module")
def ready(problem):
    return prepared(problem)


def chain_of(problem, ready, surrogate, draws):
    under, whitening = replace(problem, surrogate=surrogate), ready.whitening
    return Chain(under, whitening, Sampler(draws), whitening.centre, 7, (surrogate is None,))


def largest_gap_in_errors(problem, *runs):
    ours, theirs = (problem.flat.dataset(run["positions"][None])[list(EQUATIONS)] for run in runs)
    errors = np.hypot(arviz_stats.mcse(ours), arviz_stats.mcse(theirs))
    gaps = abs(ours.mean(("chain", "draw")) - theirs.mean(("chain", "draw"))) / errors
    return max(float(values.max()) for values in gaps.values())


def tilted(surrogate, by):
    """Move the first decider's intercept by about so many standard deviations."""
    slope = surrogate.slope.copy()
    slope[0] += by * np.sqrt(-surrogate.hessian[0, 0])
    return replace(surrogate, slope=slope)


def test_the_weights_undo_even_a_surrogate_that_is_off(problem, ready):
    plain = nuts(chain_of(problem, ready, None, 2_000))
    good, off = (chain_of(problem, ready, tilted(ready.surrogate, by), 2_000) for by in (0, 0.6))
    assert efficiency(ready.surrogate.weights(problem, plain["positions"])) > 0.9
    assert largest_gap_in_errors(problem, draws_of(good), plain) < 4
    assert largest_gap_in_errors(problem, nuts(off), plain) > 8
    corrected = draws_of(off)
    assert len(np.unique(corrected["positions"], axis=0)) < 1_800
    assert largest_gap_in_errors(problem, corrected, plain) < 4


def test_a_chain_with_wild_weights_runs_again_on_the_true_likelihood(problem, ready):
    wild = chain_of(problem, ready, tilted(ready.surrogate, 3), 100)
    plain = replace(wild, problem=problem)
    np.testing.assert_array_equal(draws_of(wild)["positions"], nuts(plain)["positions"])


def test_there_is_no_surrogate_where_rho_is_free_or_exactness_is_asked_for(problem):
    assert prepared(problem, fixed={}).surrogate is None
    assert prepared(problem, exact=True).surrogate is None


def test_small_caseloads_are_too_far_from_quadratic():
    assert prepared(problem_of(simulate_log(cases=3_200, deciders=400, seed=5))).surrogate is None


@pytest.mark.parametrize("seed", range(5))
def test_resampling_keeps_the_order_and_each_draws_share(seed):
    rng = np.random.default_rng(seed)
    weights = rng.dirichlet(np.full(50, rng.uniform(0.2, 5)))
    kept = resampled(weights, rng)
    assert (np.diff(kept) >= 0).all()
    assert (abs(np.bincount(kept, minlength=50) - 50 * weights) < 1).all()
