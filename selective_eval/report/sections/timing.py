"""How do failures build up with age, and does the verdict hold in every period?"""

from collections.abc import Iterator

from selective_eval.log.description import ALL_VINTAGES
from selective_eval.log.roles import Roles
from selective_eval.log.shifts import LARGE_SHIFT
from selective_eval.log.times import horizon_in_units
from selective_eval.report.charts import timing as charts
from selective_eval.report.findings import Findings, rows_of
from selective_eval.report.numbers import if_known, number, per_thousand, percent, ranged, whole
from selective_eval.report.page import Block, aside, chart, table, text
from selective_eval.report.words import FEWEST_ROWS_SHOWN, capitalised, named, rival

_AGES_SHOWN = 6
_STABLE = 0.1


def ages(findings: Findings) -> Iterator[Block]:
    """Failures by age, and by vintage."""
    assert findings.by_age is not None
    words, roles = findings.words, findings.log.roles
    yield text(
        f"A case counts if it would {words.timed} {within_horizon(roles)}. A younger one that is "
        "still open counts for the time that it has lasted."
    )
    yield chart(charts.ages(findings), f"The {words.accepted} cases by age, with no model.")
    rows = rows_of(findings.by_age, vintage=ALL_VINTAGES).iloc[::-2][:_AGES_SHOWN][::-1]
    yield table(
        {
            "Age": [f"{age:.4g}" for age in rows["age"]],
            "Rows followed that long": rows["rows"].map(whole),
            f"Share that {words.timed} by then": words.turned(rows["bad_rate"], 1).map(percent),
        }
    )
    if findings.headline:
        yield _vintage_table(findings)
    if findings.by_age["vintage"].nunique() == 1:
        yield aside("Give --start or --period to see each vintage.")


def periods(findings: Findings, policy: str) -> Iterator[Block]:
    """The comparison, the score's accuracy and its stability, period by period."""
    words, every = findings.words, findings.answer("periods", policy=policy)
    rows = every[every["rows"] >= FEWEST_ROWS_SHOWN]
    if rows.empty:
        yield text(f"No period has {FEWEST_ROWS_SHOWN} cases. Their figures are in answers.csv.")
        return
    change, theirs, own, auc = (
        rows_of(rows, quantity=name)
        for name in ("difference", "baseline_bad_rate", "bad_rate", "auc")
    )
    ahead, behind = (change["upper"] < -1e-9).sum(), (change["lower"] > 1e-9).sum()
    shifted = change.loc[change["psi"] > change["psi_by_chance"].clip(lower=LARGE_SHIFT), "subject"]
    yield text(
        f"Against {rival(change['baseline'].iloc[0])}, {named(policy)} is clearly ahead in "
        f"{ahead} of {len(change)} periods, and behind in {behind}.",
        f"Its scores have shifted greatly in {len(shifted)} of them." if len(shifted) else "",
    )
    yield chart(
        charts.periods(findings, policy), f"What {named(policy)} would change.", words.better
    )
    yield table(
        {
            "Period": change["subject"],
            words.cases: change["cases"].map(whole),
            capitalised(words.accepted): change["acceptance_rate"].map(percent),
            f"{capitalised(words.rate)}, baseline": ranged(words.shown(theirs, 1), percent),
            f"{capitalised(words.rate)}, policy": ranged(words.shown(own, 1), percent),
            "Change per 1,000": ranged(words.shown(change, 0), per_thousand, sign=True),
            "AUC": ranged(auc, number, decimals=2),
            "PSI": [_index(*pair) for pair in change[["psi", "psi_by_chance"]].to_numpy()],
        }
    )
    hidden = every["subject"].nunique() - len(change)
    yield aside(
        "The population stability index (PSI) compares a period's scores with the first period's. "
        f"Under {_STABLE} is stable, and over {LARGE_SHIFT} a large shift. One in brackets is "
        "within what chance gives in periods of that size.",
        f"{hidden} smaller periods are only in answers.csv." if hidden else "",
    )


def within_horizon(roles: Roles) -> str:
    """Word the horizon."""
    length, unit = horizon_in_units(roles)
    unit = unit[: -1 if length == 1 else None] or f"units of {named(str(roles.duration))}"
    return f"within {length:g} {unit}"


def _index(psi: float, by_chance: float) -> str:
    shown = number(psi, decimals=2)
    return f"({shown})" if _STABLE <= psi <= by_chance else shown


def _vintage_table(findings: Findings) -> Block:
    rows = findings.answer("vintages")
    rows = findings.words.shown(rows[rows["rows"] >= FEWEST_ROWS_SHOWN], 1)
    so_far = findings.words.turned(rows["failed_so_far"], 1 - rows["unlabelled_share"])
    return table(
        {
            "Vintage": rows["subject"].replace(ALL_VINTAGES, "All"),
            findings.words.cases: rows["cases"].map(whole),
            "Still open": rows["unlabelled_share"].map(percent),
            "Share so far": so_far.map(percent),
            f"By the horizon ({findings.words.range})": ranged(rows, percent),
            **if_known("Truth", rows, "truth", percent),
        }
    )
