"""The first page's one answer, and the section on the strategies behind it."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from selective_eval.report import advice as wording
from selective_eval.report.advice import ends, rate_of
from selective_eval.report.charts.frontier import frontier
from selective_eval.report.findings import Findings
from selective_eval.report.numbers import NOTHING, number, per_thousand, percent, whole
from selective_eval.report.page import Block, aside, chart, facts, heading, table
from selective_eval.report.sections.opening import assumption
from selective_eval.report.words import FEWEST_ROWS_SHOWN, capitalised
from selective_eval.strategies.advice import RECOMMENDED, Advice

_FEATURES_SHOWN = 8


@dataclass(frozen=True)
class Answer:
    """The recommendation as a title, rules and labelled paragraphs, beside its table and chart."""

    keeps_today: bool
    title: str
    rules: list[str]
    paragraphs: dict[str, str]
    figures: list[Block]


def answer(findings: Findings) -> Answer:
    """Say what to do, what changes and what is gained."""
    advice, log = _advice(findings), findings.log
    paragraphs = wording.paragraphs(advice, log, findings.words)
    if assumed := " ".join([*assumption(findings), findings.recomputed]).strip():
        paragraphs["The assumption."] = assumed
    return Answer(
        advice.keeps_today,
        wording.title(advice),
        wording.rule_lines(advice, log, findings.words),
        paragraphs,
        list(_figures(findings, advice)),
    )


def strategies(findings: Findings) -> Iterator[Block]:
    """The best of each family, and what kind of case the recommendation swaps."""
    advice, words = _advice(findings), findings.words
    rows = advice.strategies[advice.strategies["strategy"].isin(wording.FAMILY_NAMES)]
    if rows.empty:
        return
    kinds = rows["strategy"].map(capitalised)
    yield table(
        {
            "Kind": kinds,
            capitalised(words.accepted): rows["accepted"].map(percent),
            "Referred": rows["referred"].map(percent),
            wording.gain_label(advice, words): [
                per_thousand(*ends(row, "gain"), sign=True) for _, row in rows.iterrows()
            ],
        }
    )
    yield aside(
        "Each row is the best of its kind. Its gain comes from five-fold cross-validation, so no "
        "case was used both to choose rules and to score them. The recommendation's own gain also "
        "allows for the choice among the kinds.",
        "That choice goes by a cautious estimate of the gain, and not by the middle one. So rules "
        "that lean less on unknown outcomes can win, and where two are close the simpler wins.",
    )
    yield facts(dict(zip(kinds, rows["rules"].map(words.rules), strict=True)))
    yield from _profile(findings, advice)


def _advice(findings: Findings) -> Advice:
    assert findings.advice is not None
    return findings.advice


def _figures(findings: Findings, advice: Advice) -> Iterator[Block]:
    words = findings.words
    if findings.headline is None:
        return
    names = ["today"] if advice.keeps_today else ["today", RECOMMENDED]
    rows = [advice.row(name) for name in names]
    measures = {
        capitalised(words.accepted): [percent(row["accepted"]) for row in rows],
        capitalised(words.rate): [rate_of(words)(*ends(row, "book_bad_rate")) for row in rows],
    }
    if findings.log.roles.exposure:
        measures["Loss rate"] = [percent(*ends(row, "book_loss_rate")) for row in rows]
    if advice.objective == "profit":
        measures["Profit per 1,000"] = [per_thousand(*ends(row, "value")) for row in rows]
    if not (advice.distrust or advice.frontier.empty):
        yield chart(
            frontier(findings),
            f"The lines show the best that the model expects at each share {words.accepted}.",
            f"The bar is the recommendation's {words.range}. It is cross-validated, and the lines "
            "are not." * (not advice.keeps_today),
        )
        by_strategy = zip(
            map(capitalised, names), zip(*measures.values(), strict=True), strict=True
        )
        yield table({"": measures, **dict(by_strategy)})


def _profile(findings: Findings, advice: Advice) -> Iterator[Block]:
    own, words, rows = advice.row(), findings.words, advice.profile.head(_FEATURES_SHOWN)
    if advice.keeps_today or rows.empty:
        return
    # A weighted count says nothing of how few rows stand behind it.
    fewest = FEWEST_ROWS_SHOWN * findings.log.weights.max()
    sets = {"swap_in": words.sets["swap-in"], "swap_out": words.sets["swap-out"]}
    titles = {
        name: f"{title} ({whole(own[f'{name}s'])})"
        for name, title in sets.items()
        if own[f"{name}s"] >= fewest
    }
    titles["accepted_today"] = f"{capitalised(words.accepted)} today"
    labels = rows["feature"] + (" is “" + rows["level"] + "”").where(rows["level"] != "", "")
    yield heading("Whose decision would change?")
    yield table({"Feature": labels} | {title: _means(rows, name) for name, title in titles.items()})
    yield aside("Each cell is a mean, or a category's share. The largest differences come first.")


def _means(rows: pd.DataFrame, name: str) -> list[str]:
    return [
        NOTHING if np.isnan(value) else percent(value) if level else number(value)
        for value, level in zip(rows[name], rows["level"], strict=True)
    ]
