"""Whether each policy beats the baseline, and how much hidden confounding would undo that."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import pandas as pd

from selective_eval.core import LOGGED, Check
from selective_eval.core.records import Finding, Verdict, failed_for, unsettled_by
from selective_eval.kernel.confounding import MAX_ODDS_RATIO, BiasBounds, Difference
from selective_eval.kernel.support import WARNING_SHARE
from selective_eval.methods.off_policy import DEBIASED
from selective_eval.ope.checks import link_assumption
from selective_eval.ope.differences import Differences
from selective_eval.ope.roster import Pair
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


def judged_pairs(study: BanditStudy, asked: OpeSettings) -> dict[str, Pair | None]:
    """For each policy that gets a verdict, name it and the baseline on the same cases."""
    baseline = asked.baseline or LOGGED
    return {name: study.roster.alike(name, baseline) for name in study.policies if name != baseline}


def judge(
    study: BanditStudy,
    found: Differences,
    checks: Sequence[Check],
    asked: OpeSettings,
    joint_level: float,
) -> tuple[list[OpeVerdict], pd.DataFrame]:
    """Return a verdict on each policy, and the table of its bounds by odds ratio."""
    problem, baseline, values = study.problem, asked.baseline or LOGGED, study.problem.valued
    predictions = values - study.debiased.held_out(values)
    bias_bounds = BiasBounds(values, predictions, study.places, problem.sample)
    weights, verdicts, rows = study.debiased.reweighting, [], []
    for policy, pair in judged_pairs(study, asked).items():
        if pair is None:
            reason = unsettled_by(failed_for(checks, policy))
            verdicts.append(
                OpeVerdict(policy, "not-established", "checks", reason, baseline=baseline)
            )
            continue
        contrast, own = study.contrast(*pair), found.of(DEBIASED.name, pair)
        # Between identical policies, rounding must not pass for a difference.
        own = replace(own, sd=max(own.sd, 1e-6 * values.std()))
        counterfactual = weights.counterfactual_weights @ contrast
        difference = Difference(
            own.mean, own.interval, weights.weights @ contrast, counterfactual, bias_bounds
        )
        rows += [(policy, baseline, g, *difference.bounds(g, asked.level)) for g in _ODDS_RATIOS]
        verdicts.append(_verdict(study, policy, difference, checks, asked, joint_level))
    return verdicts, pd.DataFrame(rows, columns=SENSITIVITY_COLUMNS)


def _verdict(
    study: BanditStudy,
    policy: str,
    difference: Difference,
    checks: Sequence[Check],
    asked: OpeSettings,
    joint_level: float,
) -> OpeVerdict:
    pair = policy, asked.baseline or LOGGED
    failed = failed_for(checks, *pair)
    condition = ", and ".join(_conditions(study, checks, pair))
    lower, upper = difference.interval(asked.level)
    strength = difference.break_even(joint_level)
    finding: Finding = "not-established"
    if failed:
        reason = unsettled_by(failed)
    elif lower <= 0 <= upper:
        reason = "The range allows both a better and a worse result."
    elif strength == 1:
        count = len(judged_pairs(study, asked))
        reason = f"Its range excludes zero, but not once it is widened for {count} comparisons."
    elif (difference.mean < 0) == asked.lower_is_better:
        finding = "better-under-assumption"
        reason = f"It is better only if {condition}. {_robustness(study, strength)}"
    else:
        finding = "worse"
        reason = f"It is worse if {condition}. {_robustness(study, strength)}"
    if study.roster.cases(policy):
        reason += " Both are valued on this policy's cases, which differ from the log's."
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
        yield link_assumption(study)
    beyond = [own.details["shares"] for own in checks if own.name in ("support", "overlap")]
    if any(shares.get(name, 0) > WARNING_SHARE for shares in beyond for name in pair):
        yield "the model is right about cases unlike any that were logged"


def _robustness(study: BanditStudy, strength: float | None) -> str:
    odds = "the odds of an action" if study.roles.action else "the odds of being in the target"
    if strength is None:
        return (
            f"The finding holds even if a hidden confounder changes {odds} by a factor of "
            f"{MAX_ODDS_RATIO:g}."
        )
    return (
        f"The finding is lost if a hidden confounder changes {odds} by a factor of {strength:.2f}."
    )
