"""Fit the priors of the extrapolation's shift to the panel of real loan books.

    python -m benchmarks.lending_priors --data DIR

It writes those of the whole panel, which are the package's defaults, and those with each book left
out, under which ``benchmarks.lending`` scores that book.
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import expit, logit

import selective_eval as se
from benchmarks.accuracy import run_missing
from benchmarks.credit_books import BOOKS
from benchmarks.lending_worlds import BY_RULES_ALONE, CHALLENGERS, lender
from benchmarks.measure import RESULTS, RUNS
from selective_eval.core.outputs import write_csv
from selective_eval.log.known import KnownOutcomes
from selective_eval.outcomes.extrapolation import Extrapolation
from selective_eval.outcomes.stage import matrix
from selective_eval.parallel.workers import Workers
from selective_eval.policy.information import with_policies_as_terms
from selective_eval.policy.policies import Policy
from selective_eval.questions.comparison import unlabelled_swap_ins
from selective_eval.questions.pairing import Pairing

PRIORS = RESULTS / "lending_priors.csv"
TERMS = ["step", "flattening", "bend", "unexplained", "trust", "after_overrides"]
# The benchmark scores the seeds below these.
SEEDS = range(4, 8)
WHOLE_PANEL = "(none)"
# Nine books cannot show that a coefficient is the same in every book.
LEAST_SD = 0.2
# All the declined count too, so that the priors also serve a cut-off that is much looser.
WEIGHTS = {"swap-ins": 1.0, "declined": 0.3}


def evidence(world: str, seed: int, data: Path) -> pd.DataFrame:
    """For each challenger and set of declined cases, a linear equation in the coefficients."""
    found, rows = lender(world, seed, data), []
    roles = {"decision": "accepted", "outcome": "failed", "features": found.features}
    plain = se.DecisionLog(found.table, **roles, **found.strategy)
    for name in CHALLENGERS:
        policy = Policy(name, found.table[name].to_numpy())
        log = with_policies_as_terms(plain, [policy])
        stage = Extrapolation.fit(log, KnownOutcomes.observed(log), {})
        sets = {
            "swap-ins": unlabelled_swap_ins(Pairing.of(log, policy, None)),
            "declined": ~log.accepted,
        }
        terms, failed = stage.terms(log), found.table["true_failed"].to_numpy()
        rows += [_equation(stage, terms, failed, sets[key]) | {"set": key} for key in sets]
    return pd.DataFrame(rows).assign(book=world.split()[0])


def _equation(stage: Extrapolation, terms: dict, failed: np.ndarray, members: np.ndarray) -> dict:
    """The set's true log-odds less the regression's, its variance, and its slope in each term.

    It is linearised at the shift's present prior means.
    """
    booked, columns, cases = len(stage.booked_slopes), matrix(terms), members.sum()
    chances = expit(columns @ stage.mean)
    rate, spread = members @ chances / cases, members * chances * (1 - chances)
    slopes = spread @ columns / (cases * rate * (1 - rate))
    # The spread of the regression's draws raises a small chance's mean.
    own = ((columns[:, :booked] @ stage.covariance[:booked, :booked]) * columns[:, :booked]).sum(1)
    common = slopes[:booked] @ stage.covariance[:booked, :booked] @ slopes[:booked]
    drawn = expit(logit(chances) / np.sqrt(1 + 0.35 * np.maximum(own - common, 0)))
    gap = logit((members @ failed + 0.5) / (cases + 1)) - logit(members @ drawn / cases)
    shift = dict(zip(list(terms)[booked - columns.shape[1] :], slopes[booked:], strict=True))
    return {name: shift.get(name, 0.0) for name in TERMS} | {
        "gap": gap + slopes[booked:] @ stage.mean[booked:],
        "variance": common + spread.sum() / (cases * rate * (1 - rate)) ** 2,
    }


def fit(equations: pd.DataFrame) -> pd.DataFrame:
    """Maximise the likelihood, if each run draws its own coefficients from the priors."""
    slopes, weights = equations[TERMS].to_numpy(), equations["set"].map(WEIGHTS).to_numpy()

    def loss(parameters: np.ndarray) -> float:
        means, sds = parameters.reshape(2, -1)
        variance = equations["variance"].to_numpy() + slopes**2 @ sds**2
        errors = equations["gap"].to_numpy() - slopes @ means
        return weights @ (errors**2 / variance + np.log(variance))

    bounds = [(None, None)] * len(TERMS) + [(LEAST_SD, None)] * len(TERMS)
    found = minimize(loss, np.repeat([0.0, 0.5], len(TERMS)), bounds=bounds).x
    means, sds = found.reshape(2, -1).round(2) + 0.0
    return pd.DataFrame({"term": TERMS, "mu": means, "sigma": sds})


def priors_without(book: str) -> dict[str, str]:
    """The fitted priors, in the form that ``priors=`` takes."""
    own = pd.read_csv(PRIORS).query("left_out == @book")
    return {row.term: f"Normal(mu={row.mu:g}, sigma={row.sigma:g})" for row in own.itertuples()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of public data sets")
    data = parser.parse_args().data
    calls = {
        RUNS / "lending_priors" / f"{world}.{seed}.csv": partial(evidence, world, seed, data)
        for seed in SEEDS
        for world in (f"{book} {strategy}" for book in BOOKS for strategy in BY_RULES_ALONE)
    }
    run_missing(calls, Workers(progress=True))
    equations = pd.concat(map(pd.read_csv, calls), ignore_index=True)
    fits = {book: fit(equations[equations["book"] != book]) for book in (WHOLE_PANEL, *BOOKS)}
    write_csv(PRIORS, pd.concat(fits, names=["left_out"]).reset_index(0))
    print(priors_without(WHOLE_PANEL))


if __name__ == "__main__":
    main()
