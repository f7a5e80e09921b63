"""Is it better, who changes, and what would settle it?"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from selective_eval.core import DECIDERS
from selective_eval.report.charts import answers as charts
from selective_eval.report.findings import Findings, difference_row, rows_of
from selective_eval.report.numbers import (
    at_most,
    figures,
    if_known,
    number,
    per_thousand,
    percent,
    ranged,
    whole,
)
from selective_eval.report.page import Block, aside, chart, heading, table, text
from selective_eval.report.words import Words, capitalised, named


def against_deciders(findings: Findings, policy: str) -> Iterator[Block]:
    """The paired difference at equal volume, and the change of volume at an equal count."""
    words = findings.words
    rows = findings.answer("compare", policy=policy, baseline=DECIDERS)
    verdict = findings.against_deciders[policy]
    difference = rows_of(rows, quantity="difference").assign(**difference_row(verdict).iloc[0])
    change, volume = words.shown(difference, 0), _change_of_volume(rows, words)
    own, theirs = rows["acceptance_rate"].iloc[0], findings.deciders_rate
    yield text(f"Verdict for {verdict}")
    yield text(
        f"By the model, {named(policy)} would change the number of {words.events} by "
        f"{ranged(change, per_thousand, sign=True)[0]} per 1,000 cases.",
        words.better,
        f"It accepts its own {percent(own)} of cases, against {percent(theirs)} today."
        if abs(own - theirs) > 1e-9
        else f"As many cases would be {words.accepted} as today.",
    )
    if findings.kinds[policy] == "rule":
        return
    yield text(
        f"For the same number of {words.events} as today, it would change the number of cases "
        f"{words.accepted} by {ranged(volume, per_thousand, sign=True)[0]} per 1,000.",
        "Fewer is better." if words.wanted else "More is better.",
    )
    both = pd.concat([change, volume])
    yield table(
        {
            "Change per 1,000 cases": _changes(words),
            f"Estimate ({words.range})": ranged(both, per_thousand, sign=True),
            **if_known("Truth", both, "truth", per_thousand, sign=True),
        }
    )


def against_champion(findings: Findings) -> Iterator[Block]:
    """Each challenger's verdict, and its swap sets against the champion."""
    words = findings.words
    for verdict in (one for one in findings.verdicts.values() if one.baseline != DECIDERS):
        change = ranged(words.shown(difference_row(verdict), 0), per_thousand, sign=True)[0]
        yield text(
            f"Verdict for {verdict}",
            f"By the model, it changes the number of {words.events} by {change} per 1,000 cases.",
        )
        rows = findings.answer("swaps", policy=verdict.policy, baseline=verdict.baseline)
        yield _swap_table(words.shown(rows, 1), words)


def between_policies(findings: Findings) -> Iterator[Block]:
    """The same comparison for pairs of policies."""
    words, rows = findings.words, findings.answer("compare")
    rows = rows[rows["baseline"] != DECIDERS]
    if rows.empty:
        return
    change = words.shown(rows_of(rows, quantity="difference"), 0)
    yield heading("One policy against another")
    yield text("Changes per 1,000 cases. A rule keeps its own volume, so volumes may differ.")
    columns = (ranged(r, per_thousand, sign=True) for r in (change, _change_of_volume(rows, words)))
    names = {"Policy": change["policy"], "In place of": change["baseline"]}
    volumes = zip(change["acceptance_rate"], change["baseline_rate"], strict=True)
    shares = [" and ".join(dict.fromkeys(map(percent, both))) for both in volumes]
    names[capitalised(words.accepted)] = shares
    yield table(names | dict(zip(_changes(words), columns, strict=True)), labels=2)


def swaps(findings: Findings, policy: str) -> Iterator[Block]:
    """The swap sets."""
    words = findings.words
    rows = words.shown(findings.answer("swaps", policy=policy, baseline=DECIDERS), 1)
    sets = {row.subject: row for row in rows.itertuples()}
    yield text(
        f"With {percent(sets['both'].acceptance_rate)} of cases {words.accepted}, {named(policy)} "
        f"would take {whole(sets['swap-in'].cases)} that are {words.refused} today (swap-ins), and "
        f"turn down {whole(sets['swap-out'].cases)} that are {words.accepted} today (swap-outs).",
        "These counts are weighted." if words.weighted else "",
        *(
            f"The {words.rate} of the {name.lower()} "
            f"{'would be' if sets[key].unlabelled_share else 'was'} {percent(*figures(sets[key]))}."
            for key, name in words.sets.items()
            if key.startswith("swap") and sets[key].share > 0
        ),
    )
    yield chart(charts.swaps(findings, policy), f"The {words.rate} of each set of cases.")
    yield _swap_table(rows, words)


def trial(findings: Findings, policy: str) -> Iterator[Block]:
    """The size of a trial, at the cautious end of its range."""
    words, rows = findings.words, findings.answer("trial_size", policy=policy)
    sizes = rows_of(rows, quantity="trial_cases")
    if not sizes["rows"].iloc[0]:
        yield text(
            f"{named(policy)} accepts no refused case of unknown outcome. No trial is needed."
        )
        return
    yield text(
        f"The comparison turns on {whole(sizes['rows'].iloc[0])} {words.refused} cases that "
        f"{named(policy)} would accept, ties at its cut-off included. Accepting some such cases "
        "at random, where that is lawful and safe, "
        "measures their outcomes with no model and no assumption about the deciders."
    )
    untargeted = rows_of(rows, quantity="untargeted_cases")
    yield table(
        {
            "Difference known to within, per 1,000": [
                f"±{per_thousand(width / 2)}" for width in sizes["width"]
            ],
            "Cases to accept": np.ceil(at_most(sizes)).map(whole),
            f"Expected to {words.bad}": ranged(rows_of(rows, quantity="trial_failures"), number),
            f"Or, drawn from all {words.refused}": np.ceil(at_most(untargeted)).map(whole),
        }
    )
    yield aside(
        f"Each size is the upper end of its {words.range}, for a log of this size. The command "
        "selective-eval trial draws the list from new applicants, and gives its cost and its "
        "chance of settling the recommendation."
    )


def _changes(words: Words) -> list[str]:
    return [
        f"{capitalised(words.events)}, at that volume",
        f"Cases {words.accepted}, at equal {words.events}",
    ]


def _change_of_volume(rows: pd.DataFrame, words: Words) -> pd.DataFrame:
    """A wanted event is counted, so there the volume that is saved is what matters."""
    quantity = "saved_acceptance" if words.wanted else "extra_acceptance"
    return words.shown(rows_of(rows, quantity=quantity), 0)


def _swap_table(rows: pd.DataFrame, words: Words) -> Block:
    return table(
        {
            "Set": rows["subject"].map(words.sets),
            words.cases: rows["cases"].map(whole),
            "Share": rows["share"].map(percent),
            "No known outcome": rows["unlabelled_share"].map(percent),
            f"{capitalised(words.rate)} ({words.range})": ranged(rows, percent),
            **if_known("Truth", rows, "truth", percent),
        }
    )
