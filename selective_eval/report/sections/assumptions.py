"""The curves, the ladder of assumptions, and the sweep."""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from selective_eval.evaluate.result import Evaluation
from selective_eval.evaluate.settings import BOUNDS
from selective_eval.methods.registry import BASELINES
from selective_eval.report.charts import curves as charts
from selective_eval.report.reading import answer, rows_of, sweep_leads
from selective_eval.report.sections.blocks import Block, aside, chart, table, text
from selective_eval.report.sections.cells import if_known, ranged
from selective_eval.report.words import Words, capitalised, named, number, per_thousand, percent

_RANDOM = "Cases reach deciders at random within strata"
_ASSUMPTIONS = {
    "worst-case": "Nothing: every unknown outcome could go either way.",
    "robust-range": f"{_RANDOM}, and deciders affect outcomes only by accepting.",
    "cfbi-flexible": f"{_RANDOM}. Deciders of differing skill see one hidden signal, of a shape "
    "that is learnt from the data.",
    "cfbi-probit": f"{_RANDOM}. All deciders see one hidden signal, which is bell-shaped.",
    "cfbi": "The published model: as cfbi-probit, but its priors take the hidden signal to exist "
    "and to point the deciders the right way.",
    "kernel": "Nothing is hidden: refused cases turn out like accepted cases with the same "
    "recorded features.",
} | {name: baseline.assumption for name, baseline in BASELINES.items()}
_SWEPT = "All deciders see one bell-shaped hidden signal, whose strength lies in the swept range."


def curves(evaluation: Evaluation, policy: str) -> Iterator[Block]:
    """The leading methods at each acceptance rate, and then all the others."""
    words, leading = Words.of(evaluation), charts.leading_methods(evaluation)
    own = rows_of(words.curve(evaluation.curve), policy=policy)
    first, name = rows_of(own, method=leading[0]), partial(charts.method_name, evaluation)
    others = [m for m in evaluation._fitted.methods if m not in (*leading, *BOUNDS)]
    caption = f"{words.count} under {named(policy)}, by method. {words.better}"
    if sweep_leads(evaluation) or len(evaluation.policies) > 1 or others:
        yield chart(charts.curve(evaluation, policy, methods=[*leading, *others]), caption)
    yield text(f"{words.count}, with the {words.range} where a method has one:")
    rates = {"Accepted": [f"{100 * rate:.4g}%" for rate in first["acceptance_rate"]]}
    bad = first[["bad_rate", "bad_rate_lower", "bad_rate_upper"]]
    bad = words.shown(bad.set_axis(["estimate", "lower", "upper"], axis=1), 1)
    beyond = "Beyond lenient deciders" if evaluation.log.roles.decider else "Beyond today's volume"
    yield table(
        rates
        | {name(method): ranged(rows_of(own, method=method), per_thousand) for method in leading}
        | if_known("Truth", first, "truth", per_thousand)
        | {
            f"{capitalised(words.rate)} ({leading[0]})": ranged(bad, percent),
            "No known outcome": first["unlabelled_share"].map(percent),
            beyond: ["yes" if flag else "no" for flag in first["beyond_lenient"]],
        }
    )
    yield aside(
        "“No known outcome” is the share of the policy's acceptances that had to be estimated.",
        f"Figures marked “{beyond.lower()}” are extrapolation: hardly anyone accepted that many.",
    )
    if others:
        estimates = {name(m): rows_of(own, method=m)["estimate"].map(per_thousand) for m in others}
        yield text("The other methods' estimates. Their ranges are in curve.csv.")
        yield table(rates | estimates)


def ladder(evaluation: Evaluation, policy: str) -> Iterator[Block]:
    """Each method's figure at the deciders' rate, with what it assumes."""
    words, rows = Words.of(evaluation), charts.rungs(evaluation, policy)
    caption = f"{named(policy)} at the deciders' volume. Narrower answers assume more."
    yield chart(charts.ladder(evaluation, policy), caption, words.better)
    yield table(
        {
            "Method": [m + " (headline)" * (m == evaluation.headline) for m in rows["method"]],
            "What it assumes": [_assumption(evaluation, row) for _, row in rows.iterrows()],
            words.count: ranged(rows, per_thousand),
        },
        labels=2,
    )


def sweep(evaluation: Evaluation, policy: str) -> Iterator[Block]:
    """How the answers move with the assumed hidden correlation."""
    words, verdict = Words.of(evaluation), evaluation.verdicts[policy]
    rows = rows_of(words.swept(evaluation.sensitivity), policy=policy)
    even = verdict.break_even_rho, verdict.break_even_risk_ratio
    yield text(
        "Deciders may have seen something that the log does not hold. Then a refused case is "
        f"likelier to {words.bad} than an accepted case that looks the same. The hidden "
        "correlation measures that, and 0 means that they saw nothing more.",
        f"{named(policy)} stops beating the deciders at about {even[1]:.2f} times as likely (a "
        f"correlation of {even[0]:.2f})."
        if even[0] is not None
        else "",
        _estimated_rho(evaluation, words),
    )
    if not sweep_leads(evaluation):
        caption = "Against the deciders, at their volume, under each assumption."
        yield chart(charts.sensitivity(evaluation, policy), caption)
    yield table(
        {
            "Hidden correlation": [f"{rho:g}" for rho in rows["rho"]],
            "Times as likely": [f"{ratio:.2f}×" for ratio in rows["risk_ratio"]],
            f"Change in {words.events} per 1,000": ranged(rows, per_thousand, sign=True),
            **(_swept_answers(evaluation, policy, words) if evaluation.headline else {}),
        }
    )
    yield aside("answers.csv has every other answer at each of these correlations.")


def _swept_answers(evaluation: Evaluation, policy: str, words: Words) -> dict[str, list[str]]:
    swapped = answer(evaluation, "swaps", swept=True, policy=policy, subject="swap-in")
    auc = answer(evaluation, "accuracy", swept=True, policy=policy, quantity="auc")
    return {
        f"{capitalised(words.rate)} of the newly accepted": ranged(
            words.shown(swapped, 1), percent
        ),
        "AUC": ranged(auc, number, decimals=3),
    }


def _estimated_rho(evaluation: Evaluation, words: Words) -> str:
    probit = evaluation.fits.get("cfbi-probit")
    if not evaluation._fitted.identified:
        return "This log cannot estimate it, so every value below is an assumption."
    if probit is None:
        return ""
    tails = [0.5, (1 - words.level) / 2, (1 + words.level) / 2]
    rho = probit.posterior["rho"].quantile(tails).values  # type: ignore[index]
    return f"From this log, cfbi-probit puts it at {number(*rho, decimals=2)}."


def _assumption(evaluation: Evaluation, row: pd.Series) -> str:
    swept = getattr(evaluation.fits.get(row["method"]), "assumed_rho", ())
    factor = evaluation._fitted.analysis.parcelling_factor
    sentence = _SWEPT if swept else _ASSUMPTIONS[row["method"]].format(parcelling_factor=factor)
    notes = [n for n in row["note"].split("; ") if n and n != "assumes that nothing is hidden"]
    return f"{sentence} Note: {'; '.join(notes)}." if notes else sentence
