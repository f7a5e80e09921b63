"""Whether each policy beats the baseline, and how much hidden confounding would undo that."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from selective_eval.core import LOGGED, Check
from selective_eval.core.records import Finding, Verdict, failed_for, unsettled_by
from selective_eval.kernel.confounding import STRONGEST, Difference, Leeway
from selective_eval.kernel.gaussian import Gaussian
from selective_eval.kernel.support import WARNING_SHARE
from selective_eval.methods.off_policy import DEBIASED
from selective_eval.ope.settings import OpeSettings
from selective_eval.ope.study import BanditStudy

SENSITIVITY_COLUMNS = ["policy", "baseline", "odds_ratio", "lowest", "highest", "lower", "upper"]
_ODDS_RATIOS = (1.0, 1.25, 1.5, 2.0, 3.0, 5.0)


@dataclass(frozen=True)
class OpeVerdict(Verdict):
    """A `Verdict` of `ope`, where ``difference`` is in value and the other figures are None.

    Attributes
    ----------
    break_even_odds_ratio
        The strength of hidden confounding at which the difference's interval reaches zero. It is
        1 if it does already, and None if it is over 20.
    """

    break_even_odds_ratio: float | None = None


def judge(
    study: BanditStudy, estimate: Gaussian, checks: Sequence[Check], asked: OpeSettings
) -> tuple[list[OpeVerdict], pd.DataFrame]:
    """Return a verdict on each policy, and the table of its bounds by odds ratio."""
    baseline, values = asked.baseline or LOGGED, study.problem.valued
    places = study.problem.targets.places(study.problem.inputs)
    leeway = Leeway(values, values - study.debiased.held_out(values), places)
    found, verdicts, rows = study.debiased.reweighting, [], []
    for policy in (name for name in study.policies if name != baseline):
        contrast = study.contrast(policy, baseline)
        # Between identical policies, rounding must not pass for a difference.
        variance = max(contrast @ estimate.covariance @ contrast, 1e-12 * values.var())
        difference = Difference(
            float(contrast @ estimate.mean),
            float(np.sqrt(variance)),
            found.weights @ contrast,
            found.exposure @ contrast,
            leeway,
        )
        rows += [(policy, baseline, g, *difference.bounds(g, asked.level)) for g in _ODDS_RATIOS]
        verdicts.append(_verdict(study, policy, difference, checks, asked))
    return verdicts, pd.DataFrame(rows, columns=SENSITIVITY_COLUMNS)


def _verdict(
    study: BanditStudy,
    policy: str,
    difference: Difference,
    checks: Sequence[Check],
    asked: OpeSettings,
) -> OpeVerdict:
    pair = policy, asked.baseline or LOGGED
    failed = failed_for(checks, *pair)
    condition = ", and ".join(_conditions(study, checks, pair))
    *_, lower, upper = difference.bounds(1.0, asked.level)
    strength = difference.break_even(asked.level)
    finding: Finding = "not-established"
    if failed:
        reason = unsettled_by(failed)
    elif lower <= 0 <= upper:
        reason = "The range allows both a better and a worse result."
    elif (difference.mean < 0) == asked.lower_is_better:
        finding = "better-under-assumption"
        reason = f"It is better only if {condition}. {_robustness(study, strength)}"
    else:
        finding = "worse"
        reason = f"It is worse if {condition}. {_robustness(study, strength)}"
    return OpeVerdict(
        policy,
        finding,
        "checks" if failed else DEBIASED.name,
        reason,
        difference=(difference.mean, lower, upper),
        baseline=pair[1],
        break_even_odds_ratio=strength,
    )


def _conditions(study: BanditStudy, checks: Sequence[Check], pair: Sequence[str]) -> Iterator[str]:
    if study.roles.action is None:
        yield "the two groups differ in nothing that matters beyond the recorded context"
    elif study.actions is None or study.estimates_propensities:
        yield "whoever chose the logged actions knew nothing beyond the recorded context"
    else:
        yield f"the logged actions were drawn with the chances in {study.roles.propensity!r}"
    if study.roles.outcome is not None:
        yield f"the reward carries the whole effect on {study.roles.outcome!r}"
    beyond = [own.details["shares"] for own in checks if own.name in ("support", "overlap")]
    if any(shares.get(name, 0) > WARNING_SHARE for shares in beyond for name in pair):
        yield "the model is right about cases unlike any that were logged"


def _robustness(study: BanditStudy, strength: float | None) -> str:
    odds = "the odds of an action" if study.roles.action else "the odds of being in the target"
    if strength is None:
        return f"That stands even if something hidden changes {odds} by a factor of {STRONGEST:g}."
    return f"It breaks even if something hidden changes {odds} by a factor of {strength:.2f}."
