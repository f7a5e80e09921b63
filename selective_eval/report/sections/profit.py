"""Where should the cut-off be?"""

from collections.abc import Iterator

import pandas as pd

from selective_eval.report.charts import answers as charts
from selective_eval.report.findings import Findings, rows_of
from selective_eval.report.numbers import NOTHING, if_known, per_thousand, percent, ranged
from selective_eval.report.page import Block, aside, caution, chart, table, text
from selective_eval.report.words import Words, capitalised, named

_ROWS_OF_THE_CURVE = 10


def cutoff(findings: Findings, policy: str) -> Iterator[Block]:
    """The best and the least-regret cut-off, and the profit curve."""
    words = findings.words
    chosen, curve = (findings.answer(name, policy=policy) for name in ("cutoffs", "profit"))
    if findings.answers and findings.answers.profit_bias:
        yield caution(findings.answers.profit_bias)
    yield text(recommended_cutoff(findings, policy))
    first = rows_of(chosen, quantity="profit")
    names = {"Cut-off": first["subject"].map(capitalised)}
    regret = if_known("Most forgone", first, "regret", per_thousand)
    yield table(names | _columns(chosen, words) | regret)
    if regret:
        yield aside(
            "The best cut-off has the most expected profit. The least-regret one forgoes the least "
            "under whichever swept assumption about refused cases suits it worst."
        )
    yield chart(charts.profit(findings, policy), "Profit at each cut-off, in the units given.")
    rates = curve["acceptance_rate"].unique()[1:]
    shown = rates[:: -max(1, len(rates) // _ROWS_OF_THE_CURVE)]
    yield table(_columns(curve[curve["acceptance_rate"].isin(shown)], words), labels=0)


def recommended_cutoff(findings: Findings, policy: str) -> str:
    """Recommend the least-regret cut-off where the correlation is assumed, and else the best."""
    words = findings.words
    choice = "least-regret" if findings.sweep_leads else "best"
    extra = findings.answer("cutoffs", policy=policy, subject=choice, quantity="extra_profit")
    row, kind = extra.iloc[0], findings.kinds[policy]
    side = "above" if kind in ("safety-score", "rule") else "below"
    action = (
        f"accepts {percent(row['acceptance_rate'])} of cases (those where {named(policy)} is "
        f"{_threshold(row['threshold'])} or {side})"
        if row["acceptance_rate"]
        else "accepts nobody"
    )
    least_regret = "cut-off of least regret across the assumptions"
    which = "most profitable cut-off" if choice == "best" else least_regret
    is_biased = findings.answers and findings.answers.profit_bias
    bias = " That figure is biased: see the cut-off's section." if is_biased else ""
    gain, loss = (_amount(findings.settings[name]) for name in ("gain", "loss"))
    return (
        f"If accepted cases that {words.good} earn {gain} and the others cost "
        f"{loss}, the {which} {action}, and changes profit by "
        f"{ranged(extra, per_thousand, sign=True)[0]} per 1,000 cases.{bias}"
    )


def _columns(rows: pd.DataFrame, words: Words) -> dict:
    profit, bad = rows_of(rows, quantity="profit"), rows_of(rows, quantity="bad_rate")
    extra = rows_of(rows, quantity="extra_profit")
    return {
        "Accepted": profit["acceptance_rate"].map(percent),
        "Threshold": profit["threshold"].map(_threshold),
        "No known outcome": profit["unlabelled_share"].map(percent),
        capitalised(words.rate): ranged(words.shown(bad, 1), percent),
        "Profit per 1,000": ranged(profit, per_thousand),
        "Against the deciders": ranged(extra, per_thousand, sign=True),
        **if_known("True profit", profit, "truth", per_thousand),
    }


def _threshold(value: float) -> str:
    return NOTHING if pd.isna(value) else f"{value:z,}".removesuffix(".0")


def _amount(given: float | str | None) -> str:
    return f"their {named(given)}" if isinstance(given, str) else f"{given:,.10g}"
