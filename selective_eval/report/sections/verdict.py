"""Could a policy replace its baseline outright? The verdict, its figures and what it assumes."""

from collections.abc import Iterator

import numpy as np

from selective_eval.core.records import DECIDERS, Verdict
from selective_eval.methods.registry import METHODS, ROBUST_RANGE, STATED, WORST_CASE
from selective_eval.report.charts import curves, evidence
from selective_eval.report.findings import Findings, difference_row, rows_of
from selective_eval.report.numbers import figures, per_thousand, percent, ranged, whole
from selective_eval.report.page import Block, aside, chart, table
from selective_eval.report.words import capitalised, named, rival

_TITLES = {
    "better": "✓ Better: {} beats {}",
    "worse": "✕ Worse: {} does not match {}",
    "better-under-assumption": "! Better only under an assumption: {} may beat {}",
    "not-established": "? Not established: this log does not show that {} beats {}",
}


def verdicts(findings: Findings) -> Iterator[Block]:
    """The leading verdict and how sure it is, the titles of the others, and the figures."""
    verdict = findings.lead
    sureness = "The assumption." if rests_on_risk_ratio(verdict) else "How sure."
    paragraphs = {
        "The number.": _the_number(findings, verdict),
        sureness: [verdict.reason, *_limits(findings, verdict)],
    }
    joined = {label: " ".join(filter(None, parts)) for label, parts in paragraphs.items()}
    every = dict.fromkeys([*findings.verdicts.values(), *findings.against_deciders.values()])
    others = [_title(other) for other in every if other != verdict]
    yield Block(
        "verdict", joined, {"finding": verdict.finding, "title": _title(verdict), "others": others}
    )
    yield aside(
        "The recommendation may combine a score with today's decisions. This section, and those "
        "after it, ask a different question: what if one policy made every decision?"
    )
    yield from _books_table(findings)
    yield from _swaps_table(findings)
    yield _main_chart(findings)


def rests_on_risk_ratio(verdict: Verdict) -> bool:
    """Whether a model decided, over an assumed range of the refused cases' risk."""
    by_model = verdict.basis in METHODS and METHODS[verdict.basis].imputes
    return by_model and verdict.assumed_risk_ratios is not None


def _main_chart(findings: Findings) -> Block:
    """The evidence for the assumption where the verdict leans on one, and otherwise the curve."""
    words = findings.words
    if rests_on_risk_ratio(findings.lead):
        return chart(evidence.evidence(findings), evidence.caption(findings))
    has_band = findings.headline and not _withheld(findings, findings.lead)
    shaded = f"The band is the model's {words.range}." if has_band else ""
    drawn = curves.leading_methods(findings) if len(findings.policies) == 1 else []
    keys = (f"{named(m)} {METHODS[m].caption}." for m in drawn if METHODS[m].caption)
    return chart(curves.curve(findings), f"{words.count}.", words.better, shaded, *keys)


def _books_table(findings: Findings) -> Iterator[Block]:
    """Today's book beside the challenger's."""
    if findings.headline is None:
        return
    words, verdict = findings.words, findings.lead
    rows = findings.answer("books", policy=verdict.policy)
    bad, losses, profit = (rows_of(rows, quantity=q) for q in ("bad_rate", "loss_rate", "profit"))
    names = {"today": "Today", "champion": f"{named(verdict.baseline)} (champion)"}
    names |= {"policy": named(verdict.policy), "operating": "… at the operating rate"}
    yield table(
        {
            "Strategy": bad["subject"].map(names),
            capitalised(words.accepted): bad["acceptance_rate"].map(percent),
            capitalised(words.rate): ranged(words.shown(bad, 1), percent),
            **({"Loss rate": ranged(losses, percent)} if len(losses) else {}),
            **({"Profit per 1,000": ranged(profit, per_thousand)} if len(profit) else {}),
        }
    )


def _swaps_table(findings: Findings) -> Iterator[Block]:
    """The two sets whose decision would change, and those that stay."""
    if findings.headline is None:
        return
    words, verdict = findings.words, findings.lead
    rows = findings.answer("swaps", policy=verdict.policy, baseline=verdict.baseline)
    rows = words.shown(rows[rows["subject"] != "neither"], 1)
    volume = percent(rows["acceptance_rate"].iloc[0])
    yield table(
        {
            f"Swap sets, at {volume} {words.accepted}": rows["subject"].map(words.sets),
            words.cases: rows["cases"].map(whole),
            capitalised(words.rate): ranged(rows, percent),
        }
    )


def _title(verdict: Verdict) -> str:
    return _TITLES[verdict.finding].format(named(verdict.policy), rival(verdict.baseline))


def _the_number(findings: Findings, verdict: Verdict) -> list[str]:
    """The policy's bad rate and count, beside its baseline's."""
    if findings.headline is None:
        return _without_a_model(findings, verdict)
    words = findings.words
    rows = words.shown(findings.answer("books", policy=verdict.policy, quantity="bad_rate"), 1)
    books = {row.subject: row for row in rows.itertuples()}
    own, theirs = books["policy"], books.get("champion", books["today"])
    volume = "the same share"
    if percent(own.acceptance_rate) != percent(theirs.acceptance_rate):
        volume = f"its own share, {percent(own.acceptance_rate)},"
    who, their_rate = "today", f"is {percent(theirs.estimate)}"
    is_pending = bool((findings.log.accepted & ~findings.log.labelled).any())
    if is_pending:
        their_rate = f"is {percent(*figures(theirs))}"
    if verdict.baseline != DECIDERS:
        who, their_rate = "by the champion", f"would be {percent(*figures(theirs))}"
    change = ranged(words.shown(difference_row(verdict), 0), per_thousand, sign=True)[0]
    doubted = findings.doubts(verdict)
    return [
        f"With {percent(theirs.acceptance_rate)} {words.accepted} {who}, the {words.rate} "
        f"{their_rate}{', pending outcomes estimated' * is_pending}.",
        f"With {volume} {words.accepted} by {named(verdict.policy)}, "
        f"{'a model that a failed check puts in doubt' if doubted else 'a model'} puts it at "
        f"{percent(*figures(own))}.",
        f"That is a change of {change} {words.events} per 1,000 cases.",
        words.better,
        _beside_the_default(findings, verdict),
        _withheld(findings, verdict),
    ]


def _beside_the_default(findings: Findings, verdict: Verdict) -> str:
    if findings.headline != STATED.name:
        return ""
    rows = rows_of(findings.at_deciders_rate, policy=verdict.policy, method=findings.model)
    row = findings.words.curve(rows).iloc[0]
    rate = percent(*np.divide(figures(row), row["acceptance_rate"]))
    return (
        f"Those figures take your own assumption. By default, its {findings.words.rate} is {rate}."
    )


def _withheld(findings: Findings, verdict: Verdict) -> str:
    if verdict.future_lower is not None or not np.isnan(verdict.difference or 0).any():
        return ""
    return "The model's ranges are withheld, as they would rest on an assumption that has failed."


def _without_a_model(findings: Findings, verdict: Verdict) -> list[str]:
    words, rate = findings.words, findings.deciders_rate
    middle, *ends = words.turned(np.array(findings.deciders_failures), rate)
    theirs = (
        f"The deciders {words.accepted} {percent(rate)} of cases and had "
        f"{per_thousand(middle, *sorted(ends))} {words.events} per 1,000 cases"
        + (", a range that allows for any pending outcome." if ends[0] != ends[1] else ".")
    )
    method = curves.leading_methods(findings)[0]
    rows = rows_of(words.curve(findings.at_deciders_rate), policy=verdict.policy, method=method)
    row = rows.iloc[0]
    own = f"The method {method} gives no figure for this policy at that volume."
    if not np.isnan(figures(row)).all():
        volume = f"With {percent(row['acceptance_rate'])} {words.accepted}"
        own = f"{volume}, {method} gives this policy {per_thousand(*figures(row))}."
    return [theirs, words.better, own]


def _limits(findings: Findings, verdict: Verdict) -> Iterator[str]:
    if verdict.finding == "better-under-assumption" and verdict.assumed_risk_ratios:
        ratio = verdict.break_even_risk_ratio
        yield f"It breaks even at {ratio:.2f} times." if ratio else "It breaks even beyond that."
    share = rows_of(findings.at_deciders_rate, policy=verdict.policy)["unlabelled_share"].iloc[0]
    yield f"No outcome is known for {share:.0%} of the cases that it would take."
    if not rests_on_risk_ratio(verdict):
        yield from _bounds(findings, verdict)


def _bounds(findings: Findings, verdict: Verdict) -> Iterator[str]:
    words = findings.words
    method = ROBUST_RANGE if verdict.basis == ROBUST_RANGE.name else WORST_CASE
    rows = rows_of(findings.at_deciders_rate, policy=verdict.policy, method=method.name)
    assumes_nothing = method is WORST_CASE and not findings.caveats.get(method.name)
    how = "no assumption at all" if assumes_nothing else "no model of the refused"
    for span in (
        ranged(words.curve(rows.dropna(subset="lower")), per_thousand) if findings.headline else ()
    ):
        yield f"With {how}, it has {span} {words.events} per 1,000 cases."
