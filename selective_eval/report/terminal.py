"""Results as plain text, for a terminal or a notebook."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from selective_eval.core import Check, failed_names, quoted
from selective_eval.report.advice import advice_text
from selective_eval.report.findings import Findings, rows_of
from selective_eval.report.numbers import figures, number
from selective_eval.report.words import wrapped


def evaluation_text(findings: Findings) -> str:
    """The answer in a few lines, with the recommendation last. The report has every method."""
    lines = [wrapped(_today(findings))]
    if not findings.converged:
        failed = "; ".join(run for run, own in findings.runs.items() if not own.converged)
        lines.append(wrapped(f"THE SAMPLER DID NOT CONVERGE. Do not rely on {failed}."))
    lines += map(wrapped, [*_limits(findings), *findings.concerns])
    lines += ["", "If one policy made every decision, would it beat today's?"]
    for policy in findings.policies:
        verdicts = dict.fromkeys([findings.verdicts[policy], findings.against_deciders[policy]])
        lines += (wrapped(f"  {line}") for line in (*verdicts, *_alone(findings, policy)))
    if findings.advice:
        lines += ["", advice_text(findings.advice, findings.log, findings.words)]
    return "\n".join(lines)


def check_text(found: dict[str, Any]) -> str:
    """What ``check`` found."""
    counts = ("cases", "deciders", "accepted", "failures")
    lines = [", ".join(f"{found[name]:,} {name}" for name in counts), ""]
    for name, about in found["features"].items():
        size = f"mean {about['mean']:.4g}" if "mean" in about else f"{len(about['levels'])} levels"
        lines.append(f"  {name}: {about['kind']}, {size}, {about['missing']:,} missing")
    if sets := found.get("old_strategy"):
        low, high = (sets[f"{side}-side-override"]["rows"] for side in ("low", "high"))
        lines += ["", f"Overrides of the old strategy: {low:,} accepted, and {high:,} refused."]
    return "\n".join([*lines, "", *(wrapped(Check(**check)) for check in found["checks"])])


def monitor_lead(checks: Sequence[Check], about: Mapping[str, Any]) -> str:
    """What was monitored, and whether anything failed."""
    when = f", with outcomes up to {about['as_of']}" if about["as_of"] else ""
    way = "the recommendation" if about["adopted"] else "today's strategy"
    failed = ", ".join(failed_names(checks)).replace("-", " ")
    result = f"Failed checks: {failed}." if failed else "No check failed."
    return f"{about['cases']:,} later cases{when}. Their decisions follow {way}. {result}"


def monitor_text(checks: Sequence[Check], about: Mapping[str, Any]) -> str:
    """The same, with each check."""
    return "\n".join(map(wrapped, [monitor_lead(checks, about), *checks]))


def _today(findings: Findings) -> str:
    log, words, rate = findings.log, findings.words, findings.deciders_rate
    middle, *ends = words.turned(np.array(findings.deciders_failures), rate)
    theirs = number(*(100 * value for value in (middle, *sorted(ends))), unit="%", decimals=2)
    deciders = f"{len(log.deciders):,} deciders" if log.roles.decider else "no decider column"
    simulated = " (simulated)" * ("simulated" in log.ledger.source)
    return (
        f"{len(log):,} cases, {deciders}{simulated}. Today {rate:.1%} are {words.accepted}, with "
        f"{words.events} in {theirs} of all cases. Brackets hold {words.range}s for new cases."
    )


def _alone(findings: Findings, policy: str) -> Iterator[str]:
    """The leading method's figure for one policy."""
    words, method = findings.words, findings.headline or findings.methods[0]
    rows = words.curve(rows_of(findings.at_deciders_rate, policy=policy, method=method))
    for row in rows.dropna(subset=["estimate", "lower"], how="all").itertuples():
        own = number(*(100 * value for value in figures(row)), unit="%", decimals=2)
        truth = f", and in truth {row.truth:.2%}" if "truth" in rows else ""
        volume = f"{row.acceptance_rate:.1%} are {words.accepted}"
        note = f" Note: {row.note}." if "withheld" in str(row.note) else ""
        yield f"By {method}, {volume}, with {words.events} in {own}{truth}.{note}"


def _limits(findings: Findings) -> list[str]:
    if findings.log.roles.has_strategy:
        return ["The models extrapolate to the cases that the old strategy declines."]
    if findings.instruments:
        return [f"rho is estimated from {quoted(findings.instruments)}, an instrument."]
    if findings.log.roles.decider is None:
        return ["With no decider column, hidden confounding cannot be learnt from the data."]
    return []
