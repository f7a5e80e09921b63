"""Say where an off-policy estimate rests on the prior, or on an assumption, and not on data."""

from collections.abc import Mapping

import numpy as np

from selective_eval.checks.sampling import check_clusters, check_weights
from selective_eval.core import LOGGED, Check, Floats, quoted
from selective_eval.kernel.gaussian import Gaussian
from selective_eval.kernel.pivots import distinct_rows
from selective_eval.kernel.regression import LowRank
from selective_eval.kernel.support import FAILING_SHARE, WARNING_SHARE, robust_spread, share_outside
from selective_eval.kernel.weighting import do_not_average_one, effective_sizes
from selective_eval.methods.off_policy import DEBIASED, DOUBLY_ROBUST, OFF_POLICY_METHODS
from selective_eval.ope.in_sample import check_in_sample
from selective_eval.ope.overlap import check_overlap
from selective_eval.ope.repeats import check_repeats
from selective_eval.ope.settings import OpeSettings
from selective_eval.ope.study import BanditStudy

_MOST_DUMMIES = 30
_LOOSE_BOUND = 1.25
_FEW_CASES = 50


def run_checks(
    study: BanditStudy, estimates: Mapping[str, Gaussian], asked: OpeSettings
) -> tuple[Check, ...]:
    """Run every check that applies."""
    roles, sample, has_verdicts = study.roles, study.problem.sample, DEBIASED.name in estimates
    found = (
        _same_cases(study, asked.baseline or LOGGED),
        check_repeats(study),
        None if sample.clusters is None else check_clusters(str(roles.cluster), sample.clusters),
        check_weights(roles.weight, sample.weights),
        check_in_sample(study, estimates[DEBIASED.name], asked.out_of_sample)
        if has_verdicts
        else None,
        _support(study),
        _actions_logged(study),
        _reward_range(study),
        _target_contexts(study),
        _sample_size(study),
        _low_rank(study),
        _weights(study),
        study.propensity_check,
        check_overlap(study) if has_verdicts else None,
        _agreement(study, estimates),
        _assumptions(study),
    )
    return tuple(check for check in found if check is not None)


def _same_cases(study: BanditStudy, baseline: str) -> Check | None:
    roster = study.roster
    if apart := [name for name in study.policies if not roster.alike(name, baseline)]:
        message = (
            f"{quoted(apart)} and the baseline {baseline!r} are given on different cases, so a "
            "difference would mix the effect of the policy with that of the population. Give the "
            "baseline's actions for those policies' cases too."
        )
        return Check("same-cases", "fail", message, {"failed_for": apart})
    if not (others := [name for name in study.policies if roster.cases(name)]):
        return None
    message = (
        f"The cases of {quoted(others)} differ from the log's. So the baseline is valued on those "
        "same cases, and every difference is between two policies for one population."
    )
    return Check("same-cases", "pass", message, {"policies": others})


def _by_share(
    name: str, study: BanditStudy, shares: Floats, limit: float, subject: str, consequence: str
) -> Check:
    """Warn if any policy's share is over ``limit``, and fail those over `FAILING_SHARE`."""
    by_policy = dict(zip(study.policies, shares.tolist(), strict=False))
    flagged = sorted((p for p in by_policy if by_policy[p] > limit), key=lambda p: -by_policy[p])
    if not flagged:
        message = f"{subject}: at most {max(by_policy.values()):.0%} under any policy."
        return Check(name, "pass", message, {"shares": by_policy})
    listed = ", ".join(f"{_percent(by_policy[policy])} under {policy!r}" for policy in flagged[:5])
    more = f", and some under {len(flagged) - 5} more policies" if len(flagged) > 5 else ""
    failed = [policy for policy in flagged if by_policy[policy] > FAILING_SHARE]
    message, details = f"{subject}: {listed}{more}. {consequence}", {"shares": by_policy}
    return Check(name, "fail" if failed else "warn", message, {**details, "failed_for": failed})


def _percent(share: float) -> str:
    return f"{share:.0%}" if share >= 0.01 else "less than 1%"


def _support(study: BanditStudy) -> Check:
    problem, targets = study.problem, study.problem.targets
    logged, wanted = _standardised(study, problem.inputs), _standardised(study, targets.points)
    unseen = np.zeros(len(wanted), bool)
    for position, own in enumerate(study.inputs):
        if own.levels is not None:
            unseen |= targets.points[:, position] >= own.logged_levels
    # A context counts as logged only together with the action that the target gives it.
    discrete = study.actions is not None
    logged_actions, actions = discrete * problem.inputs[:, -1], discrete * targets.points[:, -1]
    outside = unseen @ targets.shares[:, :-1]
    for action in np.unique(logged_actions):
        cases, candidates = logged[logged_actions == action], (actions == action) & ~unseen
        for policy, shares in enumerate(targets.shares.T[: len(study.policies)]):
            rows = candidates & (shares > 0)
            if rows.any():
                outside[policy] += shares[rows].sum() * share_outside(
                    cases, wanted[rows], shares[rows]
                )
    consequence = "There the estimate is an extrapolation, and its interval can be too narrow."
    subject = "Target cases outside the logged support"
    return _by_share("support", study, outside, WARNING_SHARE, subject, consequence)


def _standardised(study: BanditStudy, points: Floats) -> Floats:
    parts = [np.empty((len(points), 0))]
    for position, own in enumerate(study.inputs):
        column = points[:, [position]]
        if own.levels is None:
            logged = study.problem.inputs[:, position]
            parts.append((column - logged.mean()) / robust_spread(logged))
        elif own is not study.actions and own.logged_levels <= _MOST_DUMMIES:
            parts.append(1.0 * (column == np.arange(own.logged_levels)))
    return np.hstack(parts)


def _actions_logged(study: BanditStudy) -> Check | None:
    actions, targets = study.actions, study.problem.targets
    if actions is None or actions.levels is None:
        return None
    unseen = targets.points[:, -1] >= actions.logged_levels
    names = [actions.levels[int(code)] for code in np.unique(targets.points[unseen, -1])]
    if not names:
        return Check("actions-logged", "pass", "Every action that a target takes was logged.")
    subject = f"Cases given an action that was never logged ({quoted(names)})"
    consequence = (
        "Its reward comes from the prior alone, which takes it to be like the logged actions: "
        f"{quoted(actions.levels[: actions.logged_levels])}."
    )
    shares = unseen @ targets.shares[:, :-1]
    return _by_share("actions-logged", study, shares, 0.0, subject, consequence)


def _reward_range(study: BanditStudy) -> Check | None:
    problem = study.problem
    if problem.second is None:
        return None
    low, high = problem.second.rewards.min(axis=0), problem.second.rewards.max(axis=0)
    outside = np.any((problem.rewards < low) | (problem.rewards > high), axis=1)
    shares = np.clip(outside @ problem.embedding.average.weights[:, :-1], 0.0, 1.0)
    ranges = "; ".join(f"{a:.4g} to {b:.4g}" for a, b in zip(low, high, strict=True))
    subject = f"Rewards outside the second data set's range ({ranges})"
    consequence = "There the link to the outcome is extrapolated."
    return _by_share("reward-range", study, shares, 0.05, subject, consequence)


def _target_contexts(study: BanditStudy) -> Check | None:
    """Warn of a look-up table, whose contexts would count equally however common each one is."""
    targets = study.problem.targets
    counts = targets.context_shares * targets.sizes
    logged = counts[:, -1]
    if study.roles.action is None or len(distinct_rows(logged[logged > 0, None])[0]) == 1:
        return None
    tables = [
        name
        for name, own in zip(study.policies, counts.T, strict=False)
        if np.allclose(own[own > 0], 1.0) and logged[own > 0].sum() > 1.5 * own.sum()
    ]
    if not tables:
        return None
    message = (
        f"The target lists each context once for {quoted(tables)}, so all count equally, though "
        "the log has some more often than others. For the logged mix, pass --logged-contexts."
    )
    return Check("target-contexts", "warn", message, {"policies": tables})


def _sample_size(study: BanditStudy) -> Check:
    problem = study.problem
    samples = {"logged rows": problem.rewards[:, 0]}
    if problem.second is not None:
        samples["rows of the second data set"] = problem.second.outcomes[:, 0]
    # A rare event carries only as much information as there are events.
    counts = {
        name: int(len(values) - np.unique(values, return_counts=True)[1].max() + 1)
        for name, values in samples.items()
    }
    fewest = min(counts, key=counts.__getitem__)
    if counts[fewest] >= 30:
        return Check("sample-size", "pass", "There are enough rows to estimate the noise.", counts)
    message = (
        f"Only {counts[fewest] - 1} {fewest} differ from the commonest value. The kernel's "
        "hyperparameters are then poorly known, and intervals can be too narrow."
    )
    return Check("sample-size", "warn", message, counts)


def _low_rank(study: BanditStudy) -> Check:
    ranks, ratios = [], []
    for stage in study.problem.first_stages:
        if isinstance(stage.regression, LowRank):
            ranks.append(len(stage.regression.anchors))
            ratios.append(
                np.sqrt(stage.average.bound / np.diag(stage.average.covariance))[:-1].max()
            )
    if not ranks:
        return Check("low-rank", "pass", "The kernel regression needed no approximation.")
    ratio = float(max(ratios))
    message = (
        f"The kernel regression was approximated at rank {max(ranks):,}. By the error bound, its "
        f"exact standard deviations are at most {ratio:.4g} times those used."
    )
    if ratio > _LOOSE_BOUND:
        message += (
            " That bound is loose. The intervals include an estimate of the approximation "
            "error; raise --max-rank to see whether they move."
        )
    details = {"rank": max(ranks), "sd_bound_ratio": ratio}
    return Check("low-rank", "warn" if ratio > _LOOSE_BOUND else "pass", message, details)


def _weights(study: BanditStudy) -> Check | None:
    if study.roles.propensity is None:
        return None
    if study.ratios is None:
        message = "Weighting was skipped: sampled continuous actions give no target density."
        return Check("importance-weights", "not-testable", message)
    names, sample = np.array(study.policies), study.problem.sample
    ratios = study.ratios[:, : len(names)]
    sizes, means = effective_sizes(ratios, sample), ratios.mean(axis=0)
    findings = {
        "The weighting methods cannot value {}, whose contexts are not all in the log. Give the "
        "policy at the logged contexts, or as a table with no context columns.": np.isnan(means),
        f"The effective sample size is below {_FEW_CASES} for {{}}, so the weighting methods are "
        "unreliable.": sizes < _FEW_CASES,
        "The weights of {} do not average 1: the propensities are wrong, or the logging policy "
        "seldom or never takes those actions.": do_not_average_one(ratios, sample),
    }
    problems = [text.format(quoted(names[hit])) for text, hit in findings.items() if hit.any()]
    details = {
        "effective_sample_size": dict(zip(study.policies, sizes.tolist(), strict=True)),
        "mean_weight": dict(zip(study.policies, means.tolist(), strict=True)),
    }
    if problems:
        return Check("importance-weights", "warn", " ".join(problems), details)
    message = f"The effective sample size is at least {sizes.min():,.0f} of {len(ratios):,} rows."
    return Check("importance-weights", "pass", message, details)


def _agreement(study: BanditStudy, estimates: Mapping[str, Gaussian]) -> Check | None:
    """Doubly robust estimates need no smoothness, so a wide gap points at the kernel model."""
    kernel = next((name for name in estimates if OFF_POLICY_METHODS[name].cross_checked), None)
    robust = next((own.name for own in (DEBIASED, DOUBLY_ROBUST) if own.name in estimates), None)
    if kernel is None or robust is None:
        return None
    ours, theirs = estimates[kernel], estimates[robust]
    gaps = (np.abs(ours.mean - theirs.mean) / np.maximum(ours.sd, theirs.sd))[: len(study.policies)]
    if np.isnan(gaps).all():
        return None
    apart = np.array(study.policies)[gaps > 2.5]
    message = (
        f"The {kernel} and {robust} estimates differ by at most {np.nanmax(gaps):.1f} "
        "standard deviations."
    )
    if len(apart):
        has_context = study.problem.context_link is not None
        cause = "the kernel model may be misspecified"
        if has_context:
            cause += ", or its link to the outcome may need the context"
        message += f" For {quoted(apart)}, {cause}, so do not quote {kernel}."
    return Check("methods-agree", "warn" if len(apart) else "pass", message)


def _assumptions(study: BanditStudy) -> Check:
    message = (
        "The estimates assume that the context holds everything that influenced both the logged "
        "action and the reward. A hidden confounder would bias them, and the intervals do not "
        "allow for that."
    )
    if study.problem.second is not None:
        message += f" They also assume that {link_assumption(study)}, as in the second data set."
    return Check("nothing-hidden", "not-testable", message)


def link_assumption(study: BanditStudy) -> str:
    """Say what must reach the outcome through the reward alone."""
    assert study.problem.second is not None
    used = [study.inputs[at].name for at in study.problem.second.columns]
    unused = [name for name in study.roles.context if name not in used]
    causes = ["the action"] if study.features.has_action else []
    if unused:
        causes.append(f"the context ({quoted(unused)})")
    verb = "affect" if len(causes) > 1 else "affects"
    subject = " and ".join(causes) or "being in the target"
    return f"{subject} {verb} {study.roles.outcome!r} only through the reward"
