"""Does the score serve every group, and are like cases treated alike across them?"""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from selective_eval.core import DECIDERS
from selective_eval.report.charts import people as charts
from selective_eval.report.findings import MOST_GROUPS_SHOWN, Findings, largest, rows_of
from selective_eval.report.numbers import if_known, number, percent, ranged
from selective_eval.report.page import Block, aside, caution, chart, table, text
from selective_eval.report.words import capitalised, named

_POINTS: dict[str, Any] = {"sign": True, "unit": ""}


def accuracy_by_group(findings: Findings, policy: str, group: str) -> Iterator[Block]:
    """The score's AUC and calibration within each group."""
    rows = findings.answer("accuracy-by-group", policy=policy, group=group, quantity="auc")
    rows = largest(rows, MOST_GROUPS_SHOWN)
    yield text(f"How well {named(policy)} ranks the cases within each group:")
    yield table(
        {
            "Group": rows["subject"],
            f"AUC, all cases ({findings.words.range})": ranged(rows, number, decimals=3),
            f"{capitalised(findings.words.accepted)} only": [
                number(x, decimals=3) for x in rows["accepted_only"]
            ],
            **if_known("Truth", rows, "truth", number, decimals=3),
        }
    )
    yield chart(
        charts.calibration_by_group(findings, policy, group),
        f"The {findings.words.rate} along the score, in the largest groups.",
        "Where the lines coincide, a score means the same in each.",
    )


def disparity(findings: Findings) -> Iterator[Block]:
    """Disparate impact, overall and by decider."""
    every = findings.answer("disparity")
    rows = largest(every[every["decider"].isna()], MOST_GROUPS_SHOWN)
    if rows.empty:
        yield text("The groups are too small to show. See answers.csv.")
        return
    yield text(
        "Take two cases that would turn out the same way if accepted, one from a group and one "
        f"from the largest, {named(rows['reference'].iloc[0])}. Disparate impact is how many "
        "percentage points likelier the first is to be accepted. Below zero, it is less likely."
    )
    yield _table(rows, findings)
    yield aside(
        "The bounds use no model, and are for the log's own cases. A gap need not mean prejudice: "
        "deciding by any feature that differs between groups can cause one. The outcome is taken "
        "as recorded."
    )
    names = [rows["reference"].iloc[0], *rows["subject"].unique()]
    if shared := [name for name in names if name not in findings.group_fits]:
        yield caution(
            "There are too few cases, or too little spread in leniency, for a separate fit to",
            f"{', '.join(map(named, shared))}. Those figures assume one hidden signal for all "
            "groups, and so part of the answer. Lean on the bounds.",
        )
    subject = rows["subject"].iloc[0]
    if len(each := charts.impact_by_decider(findings, subject)):
        below, above = (each["upper"] < 0).sum(), (each["lower"] > 0).sum()
        yield text(
            f"For {named(subject)}, the range lies below zero for {below:,} and above it for "
            f"{above:,} of the {len(each):,} deciders with enough cases of both groups. With none, "
            f"chance would put about {(1 - findings.words.level) / 2:.0%} on each side."
        )
        caption = "Each decider's disparate impact, unpooled, so this is no ranking of people."
        yield chart(charts.disparity(findings, subject), caption)


def _table(rows: pd.DataFrame, findings: Findings) -> Block:
    impact, words = rows_of(rows, quantity="disparate_impact"), findings.words

    def points(quantity: str) -> list[str]:
        return ranged(rows_of(rows, quantity=quantity), percent, **_POINTS)

    bounds = impact[["bound_lower", "bound_upper"]].to_numpy(float)
    return table(
        {
            "Group": impact["subject"].mask(impact["subject"].duplicated(), ""),
            "Under": impact["policy"].replace(DECIDERS, "deciders"),
            "Gap in acceptance": points("acceptance_gap"),
            "Disparate impact": points("disparate_impact"),
            "Bounds": [percent(float("nan"), *ends, **_POINTS) for ends in bounds],
            f"Among those who would {words.good}": points("gap_if_succeeds"),
            f"Among those who would {words.bad}": points("gap_if_fails"),
            **if_known("True impact", impact, "truth", percent, **_POINTS),
        },
        labels=2,
    )
