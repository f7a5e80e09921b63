"""Results as plain text, for a terminal or a notebook."""

import textwrap
from typing import TYPE_CHECKING, Any

from selective_eval.results.check import Check

if TYPE_CHECKING:
    from selective_eval.results.evaluation import Evaluation


def evaluation_text(evaluation: "Evaluation") -> str:
    """The verdicts, each method's figure at the deciders' rate, and the checks that need a look."""
    incumbent, level = evaluation.incumbent, evaluation._fitted.analysis.level
    wanted = evaluation.log.roles.wanted
    lines = [
        repr(evaluation.log),
        f"The deciders accepted {incumbent['acceptance_rate']:.1%} of cases, with a failure rate "
        f"of {incumbent['failure_rate']:.2%} of all cases."
        + (f" A failure here is an acceptance without the event: {wanted}." if wanted else ""),
    ]
    for policy, rows in evaluation.at_incumbent_rate.groupby("policy", sort=False):
        lines += ["", _wrapped(evaluation.verdicts[policy])]
        lines.append(f"Its failure rate at the deciders' acceptance rate ({level:.0%} intervals):")
        for row in rows.itertuples():
            interval = f"{row.lower:.2%} to {row.upper:.2%}" if row.lower == row.lower else ""
            lines.append(_line(row.method, row.failure_rate, interval, row.note))
        if "true_failure_rate" in rows:
            lines.append(_line("truth", rows["true_failure_rate"].iloc[0], "", ""))
    flagged = [check for check in evaluation.checks if check.status in ("warn", "fail")]
    return "\n".join([*lines, *([""] if flagged else []), *map(_wrapped, flagged)])


def check_text(found: dict[str, Any]) -> str:
    """What ``check`` found."""
    counts = ("cases", "deciders", "accepted", "failures")
    lines = [", ".join(f"{found[name]:,} {name}" for name in counts), ""]
    for name, about in found["features"].items():
        detail = (
            f"mean {about['mean']:.4g}" if "mean" in about else f"{len(about['levels'])} levels"
        )
        lines.append(f"  {name}: {about['kind']}, {detail}, {about['missing']:,} missing")
    return "\n".join([*lines, "", *(_wrapped(Check(**check)) for check in found["checks"])])


def _line(method: str, estimate: float, interval: str, note: str) -> str:
    figure = f"{estimate:.2%}" if estimate == estimate else ""
    return f"  {method:<19}{figure:>7}  {interval:<17} {note}".rstrip()


def _wrapped(item: object) -> str:
    return textwrap.fill(str(item), 100, subsequent_indent="    ")
