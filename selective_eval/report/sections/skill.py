"""Do deciders differ in skill, and do they add anything to the score?"""

from collections.abc import Iterator

from selective_eval.core.records import ALL_DECIDERS
from selective_eval.report.charts import people as charts
from selective_eval.report.findings import MOST_DECIDERS_SHOWN, Findings, largest, rows_of
from selective_eval.report.numbers import figures, number, percent, ranged, whole
from selective_eval.report.page import Block, aside, caution, chart, table, text
from selective_eval.report.words import named

_ASSUMED = "This log cannot show what the deciders knew beyond it, so that is assumed."


def skill(findings: Findings) -> Iterator[Block]:
    """Skill beside leniency, overall and for the deciders with the most cases."""
    every = findings.answer("skill")
    overall = {r.quantity: figures(r) for r in rows_of(every, subject=ALL_DECIDERS).itertuples()}
    if not findings.assignment_holds:
        yield caution("Deciders saw unlike cases, which can pass for skill, so no range is given.")
    if not findings.identified:
        yield caution(_ASSUMED, "The level of skill follows from the assumption.")
    yield text(
        "Skill is how well a decider's refusals pick out the cases that would "
        f"{findings.words.bad}, whatever share they accept: 0 is guessing, and 1 is perfect. It "
        f"averages {number(*overall['skill'], decimals=2)}, with a standard deviation between "
        f"deciders of {number(*overall['skill_spread'], decimals=2)}. That of leniency is "
        f"{percent(*overall['leniency_spread'], unit='')} points.",
        f"Skill explains {percent(*overall['skill_share'])} of the variation in the deciders' "
        f"{findings.words.events} per case, and leniency the rest.",
    )
    rows = largest(every[every["subject"] != ALL_DECIDERS], MOST_DECIDERS_SHOWN)
    if rows.empty:
        return
    yield chart(charts.skill(findings), "Each decider's skill, against their leniency.")
    own = rows_of(rows, quantity="skill")
    yield table(
        {
            "Decider": own["subject"],
            "Rows" if findings.words.weighted else "Cases": own["rows"].map(whole),
            "Leniency": ranged(rows_of(rows, quantity="leniency"), percent),
            "Skill": ranged(own, number, decimals=2),
        }
    )
    yield aside(
        "Both are partially pooled: a small caseload is drawn towards the others.",
        "All the ranges of skill share the doubt about its average.",
        "That of a standard deviation never quite reaches 0, even among equals.",
    )


def departures(findings: Findings, policy: str) -> Iterator[Block]:
    """Whether going against the score did good."""
    rows = findings.answer("departures", policy=policy)
    if rows["estimate"].isna().any():
        yield text(f"The deciders did not go against {named(policy)} in both directions.")
        return
    found = {row.quantity: figures(row) for row in rows.itertuples()}
    bad = findings.words.bad
    yield text(
        f"In {percent(rows['share'].iloc[0])} of cases the deciders went against {named(policy)}. "
        f"Of those that they accepted against it, {percent(*found['accepted_against'])} would "
        f"{bad}, and of those that they refused against it, {percent(*found['refused_against'])}.",
        "Beside cases with the same score, the second set is worse than the first by "
        f"{percent(*found['beyond_score'], sign=True, unit='')} points.",
    )
    if not findings.identified:
        yield caution(_ASSUMED, "These figures are no evidence that they add to the score.")
        return
    yield text(
        _side(found["gain"], "So departing did good.", "So departing did harm.")
        or "Whether departing did good is not established.",
        _side(found["beyond_score"], "They know more than the score does.", "They were misled.")
        or "They are not shown to know more than the score does.",
    )


def _side(figure: tuple[float, float, float], above: str, below: str) -> str:
    _, lower, upper = figure
    if lower > 0:
        return above
    return below if upper < 0 else ""
