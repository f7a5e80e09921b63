"""How good is the score, is it fair, and how does each decider do?"""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from selective_eval.core import DECIDERS
from selective_eval.report.charts import answers as charts
from selective_eval.report.findings import (
    MOST_DECIDERS_SHOWN,
    MOST_GROUPS_SHOWN,
    Findings,
    largest,
    rows_of,
)
from selective_eval.report.numbers import (
    figures,
    if_known,
    number,
    per_thousand,
    percent,
    ranged,
    whole,
)
from selective_eval.report.page import Block, aside, caution, chart, table, text
from selective_eval.report.sections.groups import accuracy_by_group
from selective_eval.report.words import FEWEST_ROWS_SHOWN, Words, capitalised, named

_MEASURES = {
    "auc": "AUC (0.5 is chance, 1 is perfect)",
    "gini": "Gini (0 is chance, 1 is perfect)",
    "ks": "KS (0 is chance, 1 is perfect)",
    "brier": "Brier score (lower is better)",
}


def accuracy(findings: Findings, policy: str) -> Iterator[Block]:
    """Discrimination and calibration, beside their accepted-only values."""
    words, rows = findings.words, findings.answer("accuracy", policy=policy)
    auc, known = rows.iloc[0], rows.dropna(subset="estimate")
    only = f"{capitalised(words.accepted)} only"
    yield text(
        f"Given one case that would {words.good} and one that would not, {named(policy)} prefers "
        f"the right one {percent(*figures(auc))} of the time. Judged on {words.accepted} cases "
        f"alone, as is usual, that figure (the AUC) is {percent(auc['accepted_only'])}."
    )
    yield table(
        {
            "Measure": known["quantity"].map(_MEASURES),
            f"All cases ({words.range})": ranged(known, number, decimals=3),
            **if_known(only, known, "accepted_only", number, decimals=3),
            **if_known("Truth", known, "truth", number, decimals=3),
        }
    )
    bands = words.shown(findings.answer("calibration", policy=policy), 1)
    yield chart(charts.calibration(findings, policy), f"The {words.rate} along the score.")
    yield table(
        {
            "Band": bands["subject"],
            "Scores": [_score_range(row) for row in bands.itertuples()],
            words.cases: bands["cases"].map(whole),
            "No known outcome": bands["unlabelled_share"].map(percent),
            f"{capitalised(words.rate)}, all cases": ranged(bands, percent),
            only: bands["accepted_only"].map(percent),
            **if_known("Predicted by the score", bands, "predicted", percent),
            **if_known("Truth", bands, "truth", percent),
        }
    )
    is_probability = bands["predicted"].notna().any()
    yield aside(
        "The score lies between 0 and 1, so the prediction and the Brier score read it as a chance."
        if is_probability
        else "This policy is not on a probability scale, so it has no Brier score."
    )


def fairness(findings: Findings, policy: str) -> Iterator[Block]:
    """Rates and gaps by group, for the policy and the deciders."""
    words = findings.words
    for group in findings.log.roles.groups:
        every = findings.answer("fairness", group=group)
        rows = largest(every[every["policy"].isin([policy, DECIDERS])], MOST_GROUPS_SHOWN)
        if rows.empty:
            yield text(f"Every group of {named(group)} is too small to show. See answers.csv.")
            continue
        reference = rows["reference"].iloc[0]
        if findings.kinds[policy] == "default" and group in findings.log.roles.features:
            yield caution(f"This policy uses {named(group)} itself, as it is among the features.")
        yield text(*_two_largest(rows, policy, group, words))
        caption = f"Acceptance and the two kinds of error, by {named(group)}."
        yield chart(charts.fairness(findings, policy, group=group), caption)
        yield _group_table(rows, words, "")
        if (others := rows[rows["subject"] != reference]).size:
            yield text(f"Gaps from the largest group, {named(reference)}, in percentage points:")
            yield _group_table(others, words, "_gap")
        if hidden := every["subject"].nunique() - rows["subject"].nunique():
            yield aside(f"{hidden:,} smaller groups are only in answers.csv.")
        yield from accuracy_by_group(findings, policy, group)
    yield aside(
        "A gap whose range includes 0 may not recur among new cases. The error rates rest on "
        "estimated outcomes. Which gap matters is for law and policy to say.",
        ""
        if findings.settings["disparity"]
        else "For disparate impact, evaluate with --disparity.",
    )


def caseloads(findings: Findings, policy: str) -> Iterator[Block]:
    """Each decider against the policy on the same caseload."""
    words, every = findings.words, findings.answer("caseloads", policy=policy)
    changes = charts.caseload_differences(findings, policy)
    if changes.empty:
        yield text(f"No decider has {FEWEST_ROWS_SHOWN} cases. Their figures are in answers.csv.")
        return
    stored = every.loc[changes.index]
    wins, losses = int((stored["upper"] < -1e-9).sum()), int((stored["lower"] > 1e-9).sum())
    yield text(
        f"On each decider's own caseload, and accepting as many, {named(policy)} comes out ahead "
        f"of {wins:,} and behind {losses:,} of the {len(changes):,} deciders with at least "
        f"{FEWEST_ROWS_SHOWN} cases. For the other {len(changes) - wins - losses:,}, no "
        "difference is shown. Small caseloads are mostly luck, so this is no ranking of people."
    )
    caption = f"What the policy would change on each decider's caseload. {words.better}"
    yield chart(charts.caseloads(findings, policy), caption)
    rows = largest(every, MOST_DECIDERS_SHOWN)
    theirs = rows_of(rows, quantity="baseline_failure_rate")
    change = words.shown(rows_of(rows, quantity="difference"), 0)
    pooled = theirs[["leniency", "leniency_lower", "leniency_upper"]].to_numpy()
    yield table(
        {
            "Decider": theirs["subject"],
            "Rows" if words.weighted else "Cases": theirs["rows"].map(whole),
            capitalised(words.accepted): theirs["baseline_rate"].map(percent),
            "Leniency, pooled": [percent(*row) for row in pooled],
            words.count: ranged(words.shown(theirs, theirs["baseline_rate"]), per_thousand),
            "Change under the policy": ranged(change, per_thousand, sign=True),
            **if_known("True change", change, "truth", per_thousand, sign=True),
        }
    )
    hidden = every["subject"].nunique() - len(theirs)
    yield aside(
        "Pooling draws a small caseload's acceptance rate towards what is usual in its strata.",
        f"The {hidden:,} deciders with smaller caseloads are in answers.csv." if hidden else "",
    )


def _score_range(band: Any) -> str:
    values = band.lowest_score, band.highest_score
    ends = (f"{value:,.4g}" if abs(value) < 1e3 else whole(value) for value in values)
    return " to ".join(dict.fromkeys(ends)).replace("-", "−")


def _two_largest(rows: pd.DataFrame, policy: str, group: str, words: Words) -> Iterator[str]:
    """Put the two largest groups into words, as a small group's extremes are mostly chance."""
    names = rows["subject"].unique()[:2]
    yield f"By {named(group)}, the most cases are in {' and '.join(map(named, names))}."
    for who, name in (
        (policy, f"{named(policy)} would accept"),
        (DECIDERS, "The deciders accepted"),
    ):
        own = rows[(rows["policy"] == who) & rows["subject"].isin(names)]
        accepted, missed = (
            " and ".join(ranged(rows_of(own, quantity=quantity), percent))
            for quantity in ("accepted", "good_refused")
        )
        yield f"{name} {accepted} of them, refusing {missed} of those who would {words.good}."


def _group_table(rows: pd.DataFrame, words: Words, suffix: str) -> Block:
    accepted = rows_of(rows, quantity="accepted" + suffix)
    wholes = {"failure_rate": accepted["estimate"].to_numpy(), "bad_rate": 0 if suffix else 1}
    style = {"sign": True, "unit": ""} if suffix else {}
    names = accepted["subject"] + " (" + accepted["rows"].map(whole) + ")"
    columns = {
        "Group (rows)" if words.weighted else "Group (cases)": names.mask(names.duplicated(), ""),
        "Under": accepted["policy"].replace(DECIDERS, "deciders"),
    }
    for quantity, title in charts.error_titles(words).items():
        part = rows_of(rows, quantity=quantity + suffix)
        part = words.shown(part, wholes[quantity]) if quantity in wholes else part
        columns[title] = ranged(part, percent, **style)
    return table(columns, labels=2)
