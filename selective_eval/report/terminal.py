"""Results as plain text, for a terminal or a notebook."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from selective_eval.core import Check, failed_names, quoted
from selective_eval.report.advice import advice_text
from selective_eval.report.findings import Findings
from selective_eval.report.numbers import number


def evaluation_text(findings: Findings) -> str:
    """The verdicts, each method's figure at the deciders' rate, and the checks that need a look."""
    words, rate = findings.words, findings.deciders_rate
    middle, *ends = words.turned(np.array(findings.deciders_failures), rate)
    theirs = number(*(100 * value for value in (middle, *sorted(ends))), unit="%", decimals=2)
    log = findings.log
    deciders = f"{len(log.deciders):,} deciders" if log.roles.decider else "no decider column"
    lines = [
        _wrapped(
            f"{len(log):,} cases, {deciders}. The deciders accepted {rate:.1%}, and had "
            f"{words.events} in {theirs} of all cases. {words.better}"
        )
    ]
    if not findings.converged:
        lines.append("THE SAMPLER DID NOT CONVERGE. Do not rely on the models marked so below.")
    if findings.advice:
        lines += ["", advice_text(findings.advice, log, words)]
    for policy, rows in words.curve(findings.at_deciders_rate).groupby("policy", sort=False):
        verdicts = dict.fromkeys([findings.verdicts[policy], findings.against_deciders[policy]])
        volume = f"accepting {rows['acceptance_rate'].iloc[0]:.1%}"
        lines += ["", *map(_wrapped, verdicts)]
        lines.append(f"Its {words.events} over all cases, {volume} ({words.range} for new cases):")
        for row in rows.itertuples():
            interval = f"{row.lower:.2%} to {row.upper:.2%}" if np.isfinite(row.lower) else ""
            lines.append(_line(row.method, row.estimate, interval, row.note))
        if "truth" in rows:
            lines.append(_line("truth", rows["truth"].iloc[0], "", ""))
    flagged = [check for check in findings.checks if check.status in ("warn", "fail")]
    remarks = [*_limits(findings), *flagged]
    return "\n".join([*lines, *([""] if remarks else []), *map(_wrapped, remarks)])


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
    return "\n".join([*lines, "", *(_wrapped(Check(**check)) for check in found["checks"])])


def monitor_lead(checks: Sequence[Check], about: Mapping[str, Any]) -> str:
    """What was watched, and whether anything failed."""
    when = f", with outcomes up to {about['as_of']}" if about["as_of"] else ""
    way = "the recommendation" if about["adopted"] else "today's strategy"
    failed = ", ".join(failed_names(checks)).replace("-", " ")
    result = f"Failed checks: {failed}." if failed else "No check failed."
    return f"{about['cases']:,} later cases{when}. Their decisions follow {way}. {result}"


def monitor_text(checks: Sequence[Check], about: Mapping[str, Any]) -> str:
    """The same, with each check."""
    return "\n".join(map(_wrapped, [monitor_lead(checks, about), *checks]))


def _limits(findings: Findings) -> list[str]:
    limits = []
    if findings.log.roles.has_strategy:
        limits.append("The models extrapolate to the cases that the old strategy declines.")
    elif findings.instruments:
        limits.append(f"rho is estimated from {quoted(findings.instruments)}, an instrument.")
    elif findings.log.roles.decider is None:
        limits.append("With no decider column, hidden confounding cannot be learnt from the data.")
    if findings.skipped:
        limits.append(f"Skipped: {', '.join(findings.skipped)}. The report says why.")
    return limits


def _line(method: str, estimate: float, interval: str, note: str) -> str:
    figure = f"{estimate:.2%}" if np.isfinite(estimate) else ""
    return f"  {method:<19}{figure:>7}  {interval:<17} {note}".rstrip()


def _wrapped(item: object) -> str:
    return textwrap.fill(str(item), 100, subsequent_indent="    ")
