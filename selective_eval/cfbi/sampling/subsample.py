"""A weighted subsample of some thousands of cases, with nearly the posterior of a large log.

A plain subsample would move the posterior by many of its standard deviations. So each drawn case
appears with every decision and outcome, weighted by its chance under the model, which leaves no
noise. The weights are then raked (Deville and Särndal 1992) until the subsample has the whole log's
gradient in every parameter of the likelihood. Done at the log's mode, that gives it the same mode.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import xarray as xr
from scipy import sparse
from scipy.sparse.linalg import splu

from selective_eval.cfbi.data import ModelData
from selective_eval.cfbi.model import EQUATIONS, Draw, Model, each_draw, likelihood_module, stacked
from selective_eval.core import Floats, ratio

_FEWEST_CASES, _CASES_PER_PARAMETER = 4_000, 5
_DIFFERENCE_STEP = 1e-4
# Quadratic penalties that relax the raking: a small one on every total, and a relative one on the
# totals that only a few cases bear on, such as one decider's.
_PENALTY, _SPARSE_PENALTY = 1e-3, 0.01
_NEWTON_STEPS = 20


def subsample_of(
    data: ModelData, seed: int, least_saving: float, growth: int = 1
) -> ModelData | None:
    """Draw the cases, and more of those that alone inform a parameter. None if too many are needed.

    Each has a row in every state of the log, with all of its weight in the one that occurred.
    """
    parameters = 2 * (len(data.deciders) + len(data.design.names))
    size, states = growth * max(_FEWEST_CASES, _CASES_PER_PARAMETER * parameters), len(data.runs)
    if data.design.cases < least_saving * size * states:
        return None
    influence = data.weights * np.sqrt(_leverage(data))
    chance = np.minimum(size * influence / influence.sum(), 1.0)
    # Even steps through the cases give each decider a due share, from across their caseload.
    order = np.lexsort((_rough_refusal(data), data.decider))
    steps = np.floor(np.cumsum(chance[order]) + np.random.default_rng([seed, 9]).random())
    rows = order[np.diff(steps, prepend=0) > 0]
    sample = data.take(np.tile(rows, states), np.tile(1 / chance[rows], states) / states)
    occurred = (data.runs[:, :1] <= rows) & (rows < data.runs[:, 1:2])
    starts = len(rows) * np.arange(states)
    runs = np.c_[starts, starts + len(rows), data.runs[:, 2:]]
    return replace(sample, runs=runs, weights=sample.weights * states * occurred.ravel())


def raked(sample: ModelData, whole: ModelData, model: Model, draw: xr.Dataset) -> Floats:
    """The weights that give ``sample`` the gradient of ``whole``, at one draw of the parameters."""
    pairs = list(zip(_scores(sample, model, draw), _gradients(whole, model, draw), strict=True))
    sparse_scores, dense_scores = (
        [pair for pair in pairs if sparse.issparse(pair[0]) == k] for k in (True, False)
    )
    return _rake(
        _expected_weights(sample, whole, model, draw),
        sparse.hstack([scores for scores, _ in sparse_scores], format="csr"),
        np.hstack([scores for scores, _ in dense_scores]),
        np.hstack([total for _, total in sparse_scores + dense_scores]),
    )


def _leverage(data: ModelData) -> Floats:
    """Each case's rough leverage: its share of the information on each parameter, summed."""
    groups = data.decider, *data.design.levels
    leverage = sum(1 / np.bincount(group, data.weights)[group] for group in groups)
    for term in data.design.numbers:
        leverage = leverage + term**2 / max(data.weights @ term**2, 1.0)
    return np.asarray(leverage)


def _rough_refusal(data: ModelData) -> Floats:
    """A predictor of refusal that takes each term's slope as if it were the only one."""
    refused, design = data.states[0], data.design
    centred = data.weights * (refused - np.average(refused, weights=data.weights))
    slopes = ratio(design.sums(centred), design.sums(data.weights, power=2))
    return design.times(slopes[None].astype(np.float32))[0]


def _expected_weights(
    sample: ModelData, whole: ModelData, model: Model, draw: xr.Dataset
) -> Floats:
    """Spread each case's weight over the states. Outcomes stay unknown as often as in the log."""
    (at,), (refused, failed) = (
        each_draw(model, draw, sample.design, sample.decider),
        whole.runs[:, 2:].T,
    )
    totals = np.add.reduceat(whole.weights, whole.runs[:, 0])
    same_decision, as_known = refused[:, None] == refused, (failed[:, None] == 0) == (failed == 0)
    shares = (same_decision & as_known) @ totals / (same_decision @ totals)
    by_case = sample.weights.reshape(len(shares), -1).sum(axis=0)
    return np.outer(shares, by_case).ravel() * np.exp(at.log_chance(*sample.states))


def _gradients(data: ModelData, model: Model, draw: xr.Dataset) -> list[Floats]:
    """The likelihood's gradient, in the parts into which :func:`_scores` divides it."""
    values, shape = ([stacked(draw, n)[0] for n in names] for names in (EQUATIONS, model.shape))
    cases = data.design.numbers, data.design.levels, data.decider, data.weights, data.runs
    total = likelihood_module(model.likelihood).total
    _, intercepts, refusal, level, failure, by_shape = total((*values, np.hstack(shape)), cases)
    numeric, ends = [len(data.design.numbers)], np.cumsum([len(part) for part in shape])[:-1]
    slopes = *np.split(refusal, numeric), *np.split(failure, numeric)
    return [intercepts, level, *slopes, *np.split(by_shape, ends)]


def _scores(data: ModelData, model: Model, draw: xr.Dataset) -> Iterator[Floats]:
    """Each case's own gradient, by differences. Those of deciders and levels are sparse."""
    (at,), states = each_draw(model, draw, data.design, data.decider), data.states

    def slope(part: str, direction: Floats | float) -> Floats:
        def moved(step: float) -> Draw:
            return replace(at, **{part: getattr(at, part) + step * direction})

        above, below = (
            moved(step).log_chance(*states) for step in (_DIFFERENCE_STEP, -_DIFFERENCE_STEP)
        )
        return ((above - below) / (2 * _DIFFERENCE_STEP))[:, None]

    deciders = sparse.eye_array(len(data.deciders), format="csr")[data.decider]
    by_a, by_b = slope("a", 1.0), slope("b", 1.0)
    yield from (deciders * by_a, by_b)
    for by_predictor in (by_a, by_b):
        yield from (data.design.numbers.T * by_predictor, data.design.dummies() * by_predictor)
    owner = np.hstack([np.full(draw[name].size, name) for name in model.shape])
    for name in model.shape:
        if "decider" in draw[name].dims:
            yield deciders * slope("shape", 1.0 * (owner == name))
        else:
            places = np.arange(len(owner)) == np.flatnonzero(owner == name)[:, None]
            yield np.hstack([slope("shape", 1.0 * place) for place in places])


def _newton_step(
    sparse_scores: sparse.csr_array,
    dense_scores: Floats,
    weights: Floats,
    penalty: Floats,
    gap: Floats,
) -> Floats:
    """Eliminate the sparse columns, and solve for the dense ones."""
    count, rooted = sparse_scores.shape[1], dense_scores * np.sqrt(weights)[:, None]
    weighted = sparse_scores * weights[:, None]
    sparse_block = (sparse_scores.T @ weighted + sparse.diags_array(penalty[:count])).tocsc()
    cross_block = weighted.T @ dense_scores
    solved = splu(sparse_block, permc_spec="MMD_AT_PLUS_A").solve(np.c_[gap[:count], cross_block])
    schur_complement = rooted.T @ rooted + np.diag(penalty[count:]) - cross_block.T @ solved[:, 1:]
    dense = np.linalg.solve(schur_complement, gap[count:] - cross_block.T @ solved[:, 0])
    return np.append(solved[:, 0] - solved[:, 1:] @ dense, dense)


def _rake(
    weights: Floats, sparse_scores: sparse.csr_array, dense_scores: Floats, totals: Floats
) -> Floats:
    """Tilt the weights exponentially until the columns have their totals, by Newton's method."""
    count = sparse_scores.shape[1]
    penalty = _PENALTY + np.append(
        _SPARSE_PENALTY * (weights @ sparse_scores**2), np.zeros(dense_scores.shape[1])
    )

    def tilted(tilt: Floats) -> Floats:
        return weights * np.exp(
            np.minimum(sparse_scores @ tilt[:count] + dense_scores @ tilt[count:], 50)
        )

    def loss(tilt: Floats) -> float:
        return float(tilted(tilt).sum() - tilt @ totals + penalty @ tilt**2 / 2)

    tilt = np.zeros(len(totals))
    for _ in range(_NEWTON_STEPS):
        now = tilted(tilt)
        gap = totals - np.append(now @ sparse_scores, now @ dense_scores) - penalty * tilt
        step = _newton_step(sparse_scores, dense_scores, now, penalty, gap)
        if step @ gap < 1e-3:
            break
        while loss(tilt + step) > loss(tilt):
            step /= 2
        tilt += step
    return tilted(tilt)
