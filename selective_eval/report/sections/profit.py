"""What is lent and lost, and where should the cut-off be?"""

from collections.abc import Iterator

import pandas as pd

from selective_eval.report.charts import answers as charts
from selective_eval.report.findings import Findings, rows_of
from selective_eval.report.numbers import (
    NOTHING,
    if_known,
    number,
    per_thousand,
    percent,
    ranged,
    whole,
)
from selective_eval.report.page import Block, aside, caution, chart, table, text
from selective_eval.report.words import Words, capitalised, named, rival

_ROWS_OF_THE_CURVE = 10
_CHOICES = {
    "best": "Most expected profit",
    "least-regret": "Least regret",
    "recommended": "Best with a clear gain",
    "target": "Expected to meet the target",
    "target-assured": "Whole range meets the target",
    "today": "Today",
}


def money(findings: Findings, policy: str) -> Iterator[Block]:
    """Both books and their swap sets, in money."""
    words, every = findings.words, findings.answer("money", policy=policy)
    rate, share, loss, profit = (
        rows_of(every, quantity=name)
        for name in ("loss_rate", "lost_share", "total_loss", "total_profit")
    )
    against, (theirs, own, *_) = rival(rate["baseline"].iloc[0]), ranged(rate, percent)
    learnt = f"A failure there loses {ranged(share, percent)[0]} of its exposure, on average."
    yield text(
        f"Under {named(policy)}, {own} of the balances would be lost.",
        f"Under {against}, {theirs} are.",
        learnt
        if findings.log.roles.loss_amount
        else "A failure is taken to lose its whole exposure.",
    )
    names = {"baseline": capitalised(against), "policy": named(policy), **words.sets}
    yield table(
        {
            "Set": rate["subject"].map(names),
            words.cases: rate["cases"].map(whole),
            "Balance": rate["balance"].map(number),
            "Loss rate": ranged(rate, percent),
            "Loss": ranged(loss, number),
            **({"Profit": ranged(profit, number)} if len(profit) else {}),
        }
    )
    yield aside(
        f"Amounts are in the units of {named(str(findings.log.roles.exposure))}, for as many cases "
        f"as the log has. A {words.refused} case is taken to lose as much as {words.accepted} ones "
        "of its risk and size."
    )


def cutoff(findings: Findings, policy: str) -> Iterator[Block]:
    """The chosen cut-offs beside today's decisions, and the whole curve."""
    words = findings.words
    chosen, curve = (findings.answer(name, policy=policy) for name in ("cutoffs", "profit"))
    if findings.answers and findings.answers.profit_note:
        yield caution(findings.answers.profit_note)
    yield text(_surest_cutoff(findings, policy), _target(findings, policy))
    first = rows_of(chosen, quantity="bad_rate")
    regret = if_known("Largest regret", first, "regret", per_thousand)
    yield table({"Cut-off": first["subject"].map(_CHOICES)} | _columns(chosen, words) | regret)
    if findings.settings["gain"] is not None:
        yield aside(
            "A gain is clear if its whole range beats today's profit, and no check puts it in "
            "doubt. These cut-offs were chosen and scored on the same cases, so they look a little "
            "better than the cross-validated figures of the recommendation, which stands.",
            "Regret is the profit that a cut-off forgoes against the best one, under the least "
            f"favourable assumption about the {words.refused} cases."
            if regret
            else "",
        )
        yield chart(charts.profit(findings, policy), "Profit at each cut-off, in the units given.")
    rates = curve["acceptance_rate"].unique()[1:]
    shown = rates[:: -max(1, len(rates) // _ROWS_OF_THE_CURVE)]
    yield table(_columns(curve[curve["acceptance_rate"].isin(shown)], words), labels=0)


def stakes(findings: Findings) -> str:
    """Say what a case earns and costs."""
    gain, loss = (_amount(findings.settings[name]) for name in ("gain", "loss"))
    return f"a good outcome earns {gain} and a bad one costs {loss}"


def _surest_cutoff(findings: Findings, policy: str) -> str:
    """Say which plain cut-off earns most, if any surely earns more than today."""
    chosen = findings.answer("cutoffs", policy=policy, subject="recommended")
    extra = rows_of(chosen, quantity="extra_profit")
    if extra.empty:
        return ""
    given = f"If {stakes(findings)},"
    if extra["keeps_today"].iloc[0]:
        return f"{given} no cut-off of {named(policy)} is shown to earn more than today."
    return (
        f"{given} the best plain cut-off is {_where(findings, extra.iloc[0])}. It changes "
        f"today's profit by {ranged(extra, per_thousand, sign=True)[0]} per 1,000 cases."
    )


def _target(findings: Findings, policy: str) -> str:
    """Say which cut-offs meet the target bad rate, if one is set."""
    if (rate := findings.settings["target_bad_rate"]) is None:
        return ""
    rows = findings.answer("cutoffs", policy=policy, quantity="bad_rate").set_index("subject")
    wanted = f"at most {percent(rate)} of {findings.words.accepted} cases {findings.words.bad}"
    if "target" not in rows.index:
        return f"At no cut-off would {wanted}."
    assured = "No cut-off's whole range meets that."
    if "target-assured" in rows.index:
        assured = f"Its whole range meets that at {_where(findings, rows.loc['target-assured'])}."
    return f"The model expects that {wanted} at {_where(findings, rows.loc['target'])}. {assured}"


def _where(findings: Findings, row: pd.Series) -> str:
    policy = row["policy"]
    volume = f"{percent(row['acceptance_rate'])} {findings.words.accepted}"
    if pd.isna(row["threshold"]):
        return f"the tightest possible ({volume})"
    side = "above" if findings.kinds[policy] in ("safety-score", "rule") else "below"
    return f"{named(policy)} of {_threshold(row['threshold'])} or {side} ({volume})"


def _columns(rows: pd.DataFrame, words: Words) -> dict:
    bad, profit, extra = (rows_of(rows, quantity=q) for q in ("bad_rate", "profit", "extra_profit"))
    thresholds = bad["threshold"].map(_threshold).mask(bad["keeps_today"].eq(True), "as today")
    columns = {
        capitalised(words.accepted): bad["acceptance_rate"].map(percent),
        "Threshold": thresholds,
        "No known outcome": bad["unlabelled_share"].map(percent),
        capitalised(words.rate): ranged(words.shown(bad, 1), percent),
    }
    if len(losses := rows_of(rows, quantity="loss_rate")):
        columns["Loss rate"] = ranged(losses, percent)
    if len(profit):
        columns["Profit per 1,000"] = ranged(profit, per_thousand)
        columns["Against today"] = ranged(extra, per_thousand, sign=True)
    return columns | if_known("True profit", profit, "truth", per_thousand)


def _threshold(value: float) -> str:
    return NOTHING if pd.isna(value) else f"{value:z,}".removesuffix(".0")


def _amount(given: float | str | None) -> str:
    if given is None:
        return "its expected loss"
    return f"its {named(given)}" if isinstance(given, str) else f"{given:,.10g}"
