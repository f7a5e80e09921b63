"""How good is a score on all cases, and can a model reproduce what was observed along it?"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from selective_eval.cfbi.fit import SignalFit
from selective_eval.cfbi.model import draw_count
from selective_eval.core import Floats, Ints
from selective_eval.log.decision_log import DecisionLog, with_cases
from selective_eval.log.derived import fixed_sample
from selective_eval.log.known import KnownOutcomes
from selective_eval.outcomes.grouped import numbered_groups
from selective_eval.outcomes.imputer import summarise
from selective_eval.policy.policies import Policy, stated_probability
from selective_eval.policy.ranking import Ranking
from selective_eval.questions.population import Population, masses
from selective_eval.questions.question import Measures, Question
from selective_eval.questions.sums import by_group, share_of

_BANDS = 10
MOST_CASES = 20_000
_REPLICATES = 200


def discrimination(log: DecisionLog, known: KnownOutcomes, policy: Policy) -> Question:
    """AUC, Gini and KS, and the Brier score of a probability, on the cases that have a score."""
    subjects = pd.DataFrame({"policy": [policy.name]})
    return _with_accepted_only("accuracy", log, known, subjects, accuracy_of(policy))


def accuracy_of(policy: Policy) -> Callable[[Population], Measures]:
    """Make the function that computes the AUC, Gini, KS and Brier score of a policy."""
    scored, chance = policy.scored.astype(float), _predicted_chances(policy)
    into_ties = by_group(np.unique(np.nan_to_num(policy.values), return_inverse=True)[1], scored)

    def measure(cases: Population) -> Measures:
        auc, ks = _auc_and_ks(into_ties @ cases.failing, into_ties @ cases.mass)
        errors = (scored * chance**2) @ cases.mass + (scored * (1 - 2 * chance)) @ cases.failing
        brier = share_of(errors, scored @ cases.mass)
        found = {"auc": auc, "gini": 2 * auc - 1, "ks": ks, "brier": brier}
        return {name: draws[None] for name, draws in found.items()}

    return measure


def calibration(log: DecisionLog, known: KnownOutcomes, policy: Policy) -> Question:
    """The share that would fail in each tenth of the score, beside what the score predicts."""
    band = score_bands(log, policy)
    labels = {"subject": [str(place + 1) for place in range(band.max() + 1)]}
    return _calibration_in(band, labels, log, known, policy)


def _calibration_in(
    band: Ints, labels: dict[str, Any], log: DecisionLog, known: KnownOutcomes, policy: Policy
) -> Question:
    mass = masses(log) * policy.scored
    into_bands, shares = by_group(band, policy.scored.astype(float)), np.bincount(band, mass)

    def measure(cases: Population) -> Measures:
        return {"bad_rate": share_of(into_bands @ cases.failing, into_bands @ cases.mass)}

    values = pd.Series(policy.as_given(policy.values)).groupby(band)
    subjects = pd.DataFrame(
        {
            "policy": policy.name,
            **labels,
            "cases": shares * log.weights.sum(),
            "share": shares,
            "predicted": share_of(np.bincount(band, mass * _predicted_chances(policy)), shares),
            "unlabelled_share": share_of(np.bincount(band, mass * ~log.labelled), shares),
            "lowest_score": values.min(),
            "highest_score": values.max(),
        }
    )
    return _with_accepted_only("calibration", log, known, subjects, measure)


def discrimination_by_group(
    log: DecisionLog, known: KnownOutcomes, policy: Policy, column: pd.Series, note: str
) -> Question:
    """:func:`discrimination`, within each group."""
    group, names = numbered_groups(column)
    members = [np.flatnonzero(group == k) for k in range(len(names))]
    accuracies = [accuracy_of(policy.part(rows)) for rows in members]

    def measure(cases: Population) -> Measures:
        found = [of(cases.part(rows)) for of, rows in zip(accuracies, members, strict=True)]
        return {name: np.vstack([one[name] for one in found]) for name in found[0]}

    facts = {"policy": policy.name, "group": str(column.name), "subject": names}
    subjects = pd.DataFrame(facts | {"rows": np.bincount(group)})
    question = _with_accepted_only("accuracy-by-group", log, known, subjects, measure)
    return replace(question, note=note, group=str(column.name))


def calibration_by_group(
    log: DecisionLog, known: KnownOutcomes, policy: Policy, column: pd.Series, note: str
) -> Question:
    """:func:`calibration` within each group, on the same bands for all."""
    group, names = numbered_groups(column)
    keys, cell = np.unique(group * _BANDS + score_bands(log, policy), return_inverse=True)
    labels = {"group": str(column.name), "subject": np.array(names)[keys // _BANDS]}
    labels |= {"band": keys % _BANDS + 1, "rows": np.bincount(cell, policy.scored).astype(int)}
    question = _calibration_in(cell, labels, log, known, policy)
    return replace(question, name="calibration-by-group", note=note, group=str(column.name))


def score_bands(log: DecisionLog, policy: Policy) -> Ints:
    """Number up to ten bands of about equal size, from the safest. A tie is never split.

    Cases with no score join the last band, and do not affect where the bands end.
    """
    values = np.nan_to_num(policy.values, nan=np.nanmax(policy.values))
    bands = Ranking(values, log.weights * policy.scored).bands(_BANDS)
    return np.unique(bands, return_inverse=True)[1]


def _predicted_chances(policy: Policy) -> Floats:
    chance = stated_probability(policy)
    return np.full(len(policy.risk), np.nan) if chance is None else np.nan_to_num(chance)


def _with_accepted_only(
    name: str,
    log: DecisionLog,
    known: KnownOutcomes,
    subjects: pd.DataFrame,
    measure: Callable[[Population], Measures],
) -> Question:
    """A question that also gives its quantities on the accepted cases alone, for comparison."""
    everyone = Population.of(log, known.expected)
    seen = replace(everyone, mass=everyone.mass * (log.accepted & ~known.unknown)[:, None])
    return Question(name, subjects, measure, accepted_only=measure(seen))


def _auc_and_ks(bad: Floats, sizes: Floats) -> tuple[Floats, Floats]:
    """From the mass that fails, and all the mass, at each value of the score in rising order."""
    up_to, all_bad = np.cumsum(sizes, axis=0), bad.sum(axis=0)
    pairs = all_bad * (up_to[-1] - all_bad)
    # The Mann-Whitney statistic from mid-ranks, so that a tie counts half.
    auc = share_of(((up_to - sizes / 2) * bad).sum(axis=0) - all_bad**2 / 2, pairs)
    gaps = np.cumsum(bad, axis=0) * up_to[-1] - up_to * all_bad
    return auc, share_of(abs(gaps).max(axis=0), pairs)


def predictive_check(fit: SignalFit, policy: Policy, level: float) -> pd.DataFrame:
    """Replicate the acceptance rate, and the accepted cases' bad rate, in each tenth of a score.

    A large log is checked on a fixed sample. Cases that a rule declines are left out.
    """
    log, known, rng = fit.log, fit.known, np.random.default_rng([fit.seed, 2])
    rows = np.sort(fixed_sample(log, MOST_CASES))
    band, weights = score_bands(log, policy)[rows], (log.weights * log.passed)[rows]
    seen = weights * (log.accepted * known.share)[rows]

    def rates(accepted: np.ndarray, failed: np.ndarray) -> np.ndarray:
        pairs = ((weights, accepted), (seen, failed))
        return np.array(
            [share_of(np.bincount(band, w * x), np.bincount(band, w)) for w, x in pairs]
        )

    thinned = fit.isel(draw=slice(None, None, max(1, draw_count(fit.posterior) // _REPLICATES)))
    replicates = [
        rates(
            rng.random(len(rows)) >= np.exp(draw.log_chance(1, 0)),
            rng.random(len(rows)) < draw.failure_given(-1),
        )
        for draw in thinned.equations(with_cases(log, log.cases.iloc[rows]))
    ]
    observed = rates(log.accepted[rows], known.failed[rows])
    figures = (observed, *summarise(np.array(replicates), level))
    index = pd.MultiIndex.from_product(
        [("accepted", "bad_rate"), range(1, observed.shape[1] + 1)], names=("quantity", "band")
    )
    columns = zip(("observed", "estimate", "lower", "upper"), figures, strict=True)
    return pd.DataFrame({name: values.ravel() for name, values in columns}, index).reset_index()
