"""A recommendation in words, for the first page and for a terminal."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from selective_eval.core import quoted
from selective_eval.core.options import flag
from selective_eval.log.decision_log import DecisionLog
from selective_eval.report.numbers import chance, number, per_thousand, percent, to_its_width, whole
from selective_eval.report.words import Words, named, wrapped
from selective_eval.strategies.advice import FORCED, LEARNT_TREE, NO_GAIN, UNMET, Advice
from selective_eval.strategies.rules import Strategy

FAMILY_NAMES = {
    "overlay": "an overlay that only refuses",
    "cut-off": "a cut-off",
    "referral band": "a referral band",
    "matrix": "a matrix of old and new scores",
    "segments": "cut-offs by segment",
    "tree": "a short decision tree",
}


def title(advice: Advice) -> str:
    """The answer in a line."""
    if advice.keeps_today:
        return "Keep today's strategy"
    columns = " and ".join(map(named, advice.strategy.columns))
    return f"Adopt {FAMILY_NAMES[advice.strategy.family]}" + f", on {columns}" * bool(columns)


def rule_lines(advice: Advice, log: DecisionLog, words: Words) -> list[str]:
    """The rules to key in, if there are any."""
    if advice.keeps_today:
        return []
    return list(map(words.rules, advice.strategy.after_knock_outs(log.roles.knockout).lines()))


def paragraphs(advice: Advice, log: DecisionLog, words: Words) -> dict[str, str]:
    """By label: what changes, what it gains, and what that rests on."""
    parts = {"Why.": _why_today(advice, words)}
    if not advice.keeps_today:
        parts = {
            "What changes.": _changes(advice, log, words),
            "The gain.": _gain(advice, words),
            "The truth.": _truth(advice, words),
            "What it rests on.": _rests_on(advice, words),
        }
    parts["Left out."] = _left_out(advice)
    joined = {label: " ".join(sentences) for label, sentences in parts.items()}
    return {label: text for label, text in joined.items() if text}


def advice_text(advice: Advice, log: DecisionLog, words: Words) -> str:
    """All of that as plain text."""
    rules = [f"  {place}. {line}" for place, line in enumerate(rule_lines(advice, log, words), 1)]
    told = [f"{label} {text}" for label, text in paragraphs(advice, log, words).items()]
    first, *rest = map(wrapped, (f"Recommendation: {title(advice)}.", *told))
    return "\n".join([first, *rules, *rest])


def ope_advice_lines(
    strategies: pd.DataFrame, advice: Mapping[str, Any], about: Mapping[str, Any]
) -> list[str]:
    """An off-policy recommendation: the answer, any rules, and the gain."""
    own, baseline = strategies.iloc[0], named(advice["baseline"])
    if advice["policy"] == advice["baseline"]:
        return [f"Recommendation: Keep today's strategy. Nothing is shown to beat {baseline}."]
    is_tree, quantity = advice["policy"] == LEARNT_TREE, about["outcome"] or about["rewards"][0]
    rules = Strategy.from_dict(advice["tree"]).lines() if is_tree else []
    return [
        f"Recommendation: Adopt {'this tree' if is_tree else named(advice['policy'])}.",
        *(f"  {place}. {line}" for place, line in enumerate(rules, 1)),
        f"Against {baseline}, it {'lowers' if about['lower_is_better'] else 'raises'} mean "
        f"{quantity} by {to_its_width(*ends(own, 'gain'))}, on cases that had no part in the "
        "choice. Among all that were tried, its chance of being best is "
        f"{chance(own['probability_best'])}." + " To refer is to keep today's action." * is_tree,
    ]


def trial_text(plan: Mapping[str, Any]) -> str:
    """A trial's plan in a few lines."""
    is_own = plan["objective"] == "profit"
    meaning = "so that they pay for themselves" if is_own else "so that the strategy pays"
    loss = number(plan["expected_loss"], plan["loss_lower"], plan["loss_upper"])
    lines = [
        f"Accept the {plan['cases']:,} applicants that are marked, where that is lawful and safe.",
        f"The trial tests whether fewer than {percent(plan['break_even'])} of {plan['swap_ins']:,} "
        f"swap-ins fail, {meaning}. We expect {percent(plan['expected_bad_rate'])}.",
        f"Its chance of settling that, with no model, is {chance(plan['chance_of_settling'])}.",
        f"Expected {'loss on its failures' if plan['in_money'] else 'failures'}: {loss}.",
        "Afterwards, evaluate with --trial trial --trial-probability trial_probability.",
    ]
    return "\n".join(map(wrapped, lines))


def unmet_limits(advice: Advice) -> str:
    """If no strategy keeps the limits, say so, with the nearest that can be kept."""
    if advice.reason != UNMET:
        return ""
    nearest = (f"{flag(name)} {np.ceil(1000 * x) / 1000:g}" for name, x in advice.nearest.items())
    return f"No strategy keeps these limits. The nearest that one can is {', or '.join(nearest)}."


def ends(row: pd.Series, name: str) -> tuple[float, float, float]:
    """One figure of a strategy, with its range."""
    return row[name], row[f"{name}_lower"], row[f"{name}_upper"]


def gain_label(advice: Advice, words: Words) -> str:
    """What a gain counts."""
    fewer = f"More {words.events}" if words.wanted else "Fewer failures"
    names = {"profit": "More profit", "failures": fewer, "volume": f"More {words.accepted}"}
    return f"{names[advice.objective]} per 1,000 cases"


def rate_of(words: Words) -> Callable[..., str]:
    """Write a bad rate and any range as the rate that the page counts."""

    def write(middle: float, *span: float) -> str:
        return percent(words.turned(middle, 1), *sorted(words.turned(x, 1) for x in span))

    return write


def _aim(advice: Advice, words: Words) -> str:
    fewer = f"more {words.events}" if words.wanted else "fewer failures"
    return {
        "profit": "more profit",
        "failures": f"{fewer} at today's volume",
        "volume": f"more cases {words.accepted} within the limit on the {words.rate}",
    }[advice.objective]


def _why_today(advice: Advice, words: Words) -> Iterator[str]:
    if advice.reason == UNMET:
        yield unmet_limits(advice)
    elif advice.reason == NO_GAIN:
        yield f"No strategy is shown to give {_aim(advice, words)}."
        best = advice.row("best change")
        yield (
            f"The best found is {FAMILY_NAMES[best['family']]}. {gain_label(advice, words)}: "
            f"{per_thousand(*ends(best, 'gain'), sign=True)}."
        )
        if best["swap_ins"] and best["gain"] > 0:
            yield "A trial of its swap-ins could settle that, where one is lawful and safe."
    else:
        yield f"No strategy that could give {_aim(advice, words)} was open to the search."
    yield from _distrust(advice)


def _changes(advice: Advice, log: DecisionLog, words: Words) -> Iterator[str]:
    own, today = advice.row(), advice.row("today")
    yield (
        f"Of {whole(log.weights.sum())} cases, {whole(own['swap_ins'])} are newly {words.accepted} "
        f"and {whole(own['swap_outs'])} newly {words.refused}."
    )
    then, now = percent(own["accepted"]), percent(today["accepted"])
    yield f"{then} are {words.accepted}, against {now} today."
    if own["referred"]:
        yield f"{percent(own['referred'])} are referred, which means decided as they are today."
    if not np.isnan(own["gap"]):
        now, then = (percent(row["gap"], unit="") for row in (today, own))
        yield f"The widest gap between groups goes from {now} to {then} points."


def _gain(advice: Advice, words: Words) -> Iterator[str]:
    own = advice.row()
    if advice.reason == FORCED:
        yield "Today's strategy breaks a limit that you set. This does best of those that keep it."
    yield f"{gain_label(advice, words)}: {per_thousand(*ends(own, 'gain'), sign=True)}."
    yield "That is cross-validated."
    if advice.objective == "volume":
        yield f"The {words.rate} would be {rate_of(words)(*ends(own, 'book_bad_rate'))}."
    elif own["unknown_lower"] == own["unknown_upper"] == 0:
        yield "All of it comes from known outcomes."
    else:
        certain, unknown = (number(1000 * own[name], sign=True) for name in ("certain", "unknown"))
        yield f"Known outcomes give {certain} of it, and estimated ones {unknown}."


def _rests_on(advice: Advice, words: Words) -> Iterator[str]:
    own, newly = advice.row(), f"the newly {words.accepted}"
    if not np.isnan(own["break_even"]):
        pays = "keeps the limit" if advice.objective == "volume" else "pays"
        if own["break_even"] >= 1:
            yield f"It {pays} even if all of {newly} {words.bad}."
        elif own["break_even"] > 0:
            yield f"It {pays} if fewer than {percent(own['break_even'])} of {newly} {words.bad}."
        if not advice.distrust:
            yield f"We expect {percent(*ends(own, 'swap_in_bad_rate'))} to {words.bad}."
    if not np.isnan(own["trial_bad_rate"]):
        tried = percent(*ends(own, "trial_bad_rate"))
        yield f"By the trial alone it is {tried}, among those that it could draw."
    yield from _distrust(advice)


def _truth(advice: Advice, words: Words) -> Iterator[str]:
    if np.isfinite(gain := advice.row().get("true_gain", np.nan)):
        yield f"On every case's true outcome, these rules gain {per_thousand(gain, sign=True)}."


def _distrust(advice: Advice) -> Iterator[str]:
    if advice.distrust:
        yield f"Every unknown outcome was counted against a change, as {advice.distrust}."


def _left_out(advice: Advice) -> Iterator[str]:
    for checks in dict.fromkeys(map(tuple, advice.left_out.values())):
        names = quoted(name for name, own in advice.left_out.items() if tuple(own) == checks)
        yield f"No strategy reads {names}, as {' and '.join(checks)} failed."
