"""The curves, the ladder of assumptions, and the sweep."""

from collections.abc import Iterator
from functools import partial

from selective_eval.core import quoted
from selective_eval.core.records import DECIDERS
from selective_eval.methods.registry import METHODS, SWEPT
from selective_eval.report.charts import curves as charts
from selective_eval.report.findings import Findings, rows_of
from selective_eval.report.numbers import if_known, number, per_thousand, percent, ranged
from selective_eval.report.page import Block, aside, chart, facts, heading, table, text
from selective_eval.report.sections.verdict import rests_on_risk_ratio
from selective_eval.report.words import Words, capitalised, named

_SWEPT = (
    "All deciders see one bell-shaped hidden signal. Its strength is not estimated: the figures "
    "cover a range of assumed values."
)


def curves(findings: Findings, policy: str) -> Iterator[Block]:
    """The leading methods at each acceptance rate, and then all the others."""
    words, leading = findings.words, charts.leading_methods(findings)
    own = rows_of(words.curve(findings.curve), policy=policy)
    first, name = rows_of(own, method=leading[0]), partial(charts.method_name, findings)
    others = [m for m in findings.methods if m not in leading and not METHODS[m].bounds]
    caption = f"{words.count} under {named(policy)}, by method. {words.better}"
    if rests_on_risk_ratio(findings.lead) or len(findings.policies) > 1 or others:
        yield chart(charts.curve(findings, policy, methods=[*leading, *others]), caption)
    yield text(f"{words.count}, with the {words.range} where a method has one:")
    rates = {"Accepted": [f"{100 * rate:.4g}%" for rate in first["acceptance_rate"]]}
    bad = first[["estimate", "lower", "upper"]].div(first["acceptance_rate"], axis=0)
    beyond = "Beyond lenient deciders" if findings.log.roles.decider else "Beyond today's volume"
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


def ladder(findings: Findings, policy: str) -> Iterator[Block]:
    """Each method's figure at the deciders' rate, with what it assumes."""
    words, rows = findings.words, charts.by_assumption(findings, policy)
    caption = f"{named(policy)} at today's volume. Narrower ranges assume more."
    yield chart(charts.ladder(findings, policy), caption, words.better)
    yield table(
        {
            "Method": [f"{m} (headline)" if m == findings.headline else m for m in rows["method"]],
            "What it assumes": [_assumption(findings, method) for method in rows["method"]],
            words.count: ranged(rows, per_thousand),
        },
        labels=2,
    )


def skipped(findings: Findings) -> Iterator[Block]:
    """The methods that did not run, and why."""
    if findings.skipped:
        yield heading("What was skipped")
        yield facts(findings.skipped)


def sweep(findings: Findings, policy: str) -> Iterator[Block]:
    """How the answers move with the assumed hidden correlation."""
    words, verdict = findings.words, findings.against_deciders[policy]
    rows = rows_of(words.swept(findings.sensitivity), policy=policy, baseline=DECIDERS)
    even = verdict.break_even_rho, verdict.break_even_risk_ratio
    yield text(
        "Deciders may have seen something that the log does not hold. Then a refused case is "
        f"likelier to {words.bad} than an accepted case that looks the same. The hidden "
        "correlation measures that, and 0 means that they saw nothing more.",
        f"{named(policy)} stops beating the deciders at a risk ratio of about {even[1]:.2f} (a "
        f"correlation of {even[0]:.2f})."
        if even[0] is not None
        else "",
        _estimated_rho(findings),
        "It bears only on cases that met today's rules and that a person then refused. So its "
        "risk ratios are theirs, and cannot be set against the verdict's break-even."
        * findings.log.roles.has_strategy,
    )
    caption = "Against the deciders, under each assumption about the cases that they refused."
    yield chart(charts.sensitivity(findings, policy), caption)
    yield table(
        {
            "Hidden correlation": [f"{rho:g}" for rho in rows["rho"]],
            "Risk ratio of those refused by a person": [
                f"{ratio:.2f}×" for ratio in rows["risk_ratio"]
            ],
            f"Change in {words.events} per 1,000": ranged(rows, per_thousand, sign=True),
            **(_swept_answers(findings, policy, words) if findings.headline else {}),
        }
    )
    yield aside("answers.csv has every other answer at each of these correlations.")


def _swept_answers(findings: Findings, policy: str, words: Words) -> dict[str, list[str]]:
    swapped = findings.answer("swaps", True, policy=policy, baseline=DECIDERS, subject="swap-in")
    auc = findings.answer("accuracy", swept=True, policy=policy, quantity="auc")
    return {
        f"{capitalised(words.rate)} of the newly accepted": ranged(
            words.shown(swapped, 1), percent
        ),
        "AUC": ranged(auc, number, decimals=3),
    }


def _estimated_rho(findings: Findings) -> str:
    if findings.log.roles.proxy:
        return "The proxy's evidence brings the answers at different values close together."
    if not findings.identified:
        return "This log cannot estimate it, so every value below is an assumption."
    if findings.estimated_rho is None:
        return ""
    return f"From this log, {SWEPT.name} puts it at {number(*findings.estimated_rho, decimals=2)}."


def _assumption(findings: Findings, method: str) -> str:
    caveats = findings.caveats[method]
    sentence = (
        _SWEPT if "swept" in caveats else METHODS[method].assumption.format(**findings.settings)
    )
    if findings.instruments and METHODS[method].model:
        sentence += f" {quoted(findings.instruments)} has no bearing on the outcome."
    if findings.stages.extrapolation and METHODS[method].imputes:
        sentence += " Cases that a rule declines are extrapolated, within stated priors."
    if findings.log.roles.proxy and METHODS[method].imputes:
        sentence += " The proxy then corrects the refused cases, within a stated selection."
    # The sentence says already that nothing is hidden.
    notes = [note for caveat, note in caveats.items() if caveat != "nothing-hidden"]
    return f"{sentence} Note: {'; '.join(notes)}." if notes else sentence
