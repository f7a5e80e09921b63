"""How good is a score on all cases, and can a model reproduce what was observed along it?"""

from collections.abc import Callable

import numpy as np
import pandas as pd

from selective_eval.cfbi.fit import Fit, draws_for
from selective_eval.core import Floats, Ints
from selective_eval.log.decision_log import DecisionLog
from selective_eval.log.derived import shuffled_positions
from selective_eval.methods.imputer import summarise
from selective_eval.policy.policies import Policy
from selective_eval.policy.ranking import Ranking
from selective_eval.questions.question import Measures, Question
from selective_eval.questions.sums import by_group, masses, share_of

_BANDS = 10
_Measure = Callable[[Floats], Measures]
MOST_CASES = 20_000
_REPLICATES = 200


def discrimination(log: DecisionLog, policy: Policy) -> Question:
    """AUC, Gini and KS, and the Brier score of a score that can be read as a probability."""
    tie, chance = np.unique(policy.risk, return_inverse=True)[1], as_probability(policy)

    def measure_on(mass: Floats) -> _Measure:
        into_ties, sizes = by_group(tie, mass), np.bincount(tie, mass)

        def measure(outcomes: Floats) -> Measures:
            auc, ks = _auc_and_ks(into_ties @ outcomes, sizes)
            brier = (mass @ chance**2 + (mass * (1 - 2 * chance)) @ outcomes) / mass.sum()
            found = {"auc": auc, "gini": 2 * auc - 1, "ks": ks, "brier": brier}
            return {name: draws[None] for name, draws in found.items()}

        return measure

    return _beside_accepted("accuracy", log, pd.DataFrame({"policy": [policy.name]}), measure_on)


def calibration(log: DecisionLog, policy: Policy) -> Question:
    """The share that would fail in each tenth of the score, beside what the score predicts."""
    band, mass = score_bands(log, policy), masses(log)

    def measure_on(counted: Floats) -> _Measure:
        into_bands, sizes = by_group(band, counted), np.bincount(band, counted)[:, None]
        return lambda outcomes: {"bad_rate": share_of(into_bands @ outcomes, sizes)}

    shares = np.bincount(band, mass)
    subjects = pd.DataFrame(
        {
            "policy": policy.name,
            "subject": [str(place + 1) for place in range(len(shares))],
            "cases": np.bincount(band, log.weights),
            "share": shares,
            "predicted": np.bincount(band, mass * as_probability(policy)) / shares,
            "unlabelled_share": np.bincount(band, mass * ~log.labelled) / shares,
        }
    )
    return _beside_accepted("calibration", log, subjects, measure_on)


def score_bands(log: DecisionLog, policy: Policy) -> Ints:
    """Number up to ten bands of about equal size, from the safest. A tie is never split."""
    return np.unique(Ranking(policy.risk, log.weights).bands(_BANDS), return_inverse=True)[1]


def as_probability(policy: Policy) -> Floats:
    """The probability of failure that a score states, or NaN if it is on another scale."""
    chance = 1 + policy.risk if policy.kind == "safety-score" else policy.risk
    is_probability = policy.kind != "rule" and chance.min() >= 0 and chance.max() <= 1
    return chance if is_probability else np.full(len(chance), np.nan)


def _beside_accepted(
    name: str, log: DecisionLog, subjects: pd.DataFrame, measure_on: Callable[[Floats], _Measure]
) -> Question:
    mass = masses(log)
    seen = measure_on(mass * (log.accepted & log.labelled))(log.failed[:, None].astype(float))
    return Question(name, subjects, measure_on(mass), accepted_only=seen)


def _auc_and_ks(bad: Floats, sizes: np.ndarray) -> tuple[Floats, Floats]:
    """From the weight that fails at each value of the score, in rising order."""
    up_to, all_bad, total = np.cumsum(sizes), bad.sum(axis=0), sizes.sum()
    pairs = all_bad * (total - all_bad)
    # The Mann-Whitney statistic from mid-ranks, so that a tie counts half.
    auc = share_of((up_to - sizes / 2) @ bad - all_bad**2 / 2, pairs)
    gaps = (np.cumsum(draw) - up_to * draw.sum() / total for draw in bad.T)
    return auc, share_of(np.array([abs(gap).max() for gap in gaps]) * total, pairs)


def predictive_check(fit: Fit, policy: Policy, level: float) -> pd.DataFrame:
    """Replicate the acceptance rate, and the accepted cases' bad rate, in each tenth of a score.

    A large log is checked on a fixed sample of its cases.
    """
    log, rng = fit.log, np.random.default_rng([fit.seed, 2])
    rows = np.sort(np.argsort(shuffled_positions(log))[:MOST_CASES])
    band, weights = score_bands(log, policy)[rows], log.weights[rows]
    seen = weights * (log.accepted & log.labelled)[rows]

    def rates(accepted: np.ndarray, failed: np.ndarray) -> np.ndarray:
        pairs = ((weights, accepted), (seen, failed))
        return np.array(
            [share_of(np.bincount(band, w * x), np.bincount(band, w)) for w, x in pairs]
        )

    thinned = fit.thinned(max(1, int(np.prod(fit.layout)) // _REPLICATES))
    replicates = [
        rates(
            rng.random(len(rows)) >= np.exp(draw.log_chance(1, 0)),
            rng.random(len(rows)) < draw.failure_given(-1),
        )
        for draw in draws_for(thinned, rows)
    ]
    observed = rates(log.accepted[rows], log.failed[rows])
    figures = (observed, *summarise(np.array(replicates), level))
    index = pd.MultiIndex.from_product(
        [("accepted", "bad_rate"), range(1, observed.shape[1] + 1)], names=("quantity", "band")
    )
    columns = zip(("observed", "estimate", "lower", "upper"), figures, strict=True)
    return pd.DataFrame({name: values.ravel() for name, values in columns}, index).reset_index()
