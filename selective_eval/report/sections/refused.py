"""What is assumed of the refused cases, the evidence for it, and the old strategy's overrides."""

from collections.abc import Iterator

import numpy as np

from selective_eval.report.charts.evidence import benchmarks
from selective_eval.report.findings import Findings
from selective_eval.report.numbers import if_known, number, percent, ranged, whole
from selective_eval.report.page import Block, aside, table, text
from selective_eval.report.words import capitalised, named, rival

_MOST_FEATURES_LISTED = 30


def evidence(findings: Findings) -> Iterator[Block]:
    """Each policy's assumed range and break-even, beside what the log shows of such ratios."""
    assumed = [one for one in findings.verdicts.values() if one.assumed_risk_ratios]
    roles, words = findings.log.roles, findings.words
    which = " that it would take" * findings.assumes_risk_ratio
    yield text(
        f"A policy's figures turn on the risk ratio of the {words.refused} cases{which}: how many "
        f"times as likely they are to {words.bad} as similar {words.accepted} cases suggest.",
        f"The proxy {named(roles.proxy)} shows that in part."
        if roles.proxy
        else "The log cannot show that.",
    )
    yield table(
        {
            "Policy": [one.policy for one in assumed],
            "Against": [rival(one.baseline) for one in assumed],
            "Risk ratio assumed": [
                _times(np.nan, *one.assumed_risk_ratios or ()) for one in assumed
            ],
            "Break-even": [_times(one.break_even_risk_ratio or np.nan) for one in assumed],
        },
        labels=2,
    )
    if raised := findings.raised_cutoff:
        yield text(
            f"As a test, the outcomes of the riskiest {raised.cases:,} {words.accepted} cases were "
            f"hidden and predicted from the rest. The model said that {percent(raised.predicted)} "
            f"would {words.bad}, and {percent(raised.observed)} did."
        )
    if len(known := benchmarks(findings, _MOST_FEATURES_LISTED)):
        yield table({"Evidence from this log": known.index, "Risk ratio": known.map(_times)})
    yield aside(
        "Hiding a feature shows the risk ratio that would appear had deciders used it and the log "
        "not recorded it. What is really unrecorded may matter more than any of these."
    )


def old_strategy(findings: Findings) -> Iterator[Block]:
    """The cases that followed the old strategy, and the overrides on each side."""
    words, rows = findings.words, findings.words.shown(findings.answer("overrides"), 1)
    names = {
        "accepted": f"Met the rules, and {words.accepted}",
        "high-side-override": f"Met them, but {words.refused} (high-side overrides)",
        "low-side-override": f"Did not meet them, but {words.accepted} (low-side overrides)",
        "refused": f"Did not meet them, and {words.refused}",
    }
    yield table(
        {
            "Cases": rows["subject"].map(names),
            "Number (weighted)" if words.weighted else "Number": rows["cases"].map(whole),
            "No known outcome": rows["unlabelled_share"].map(percent),
            f"{capitalised(words.rate)} ({words.range})": ranged(rows, percent),
            **if_known("Truth", rows, "truth", percent),
        }
    )
    yield aside(
        "A person chose each low-side override because it looked better than its score. So those "
        f"cases probably did better than the other {words.refused} cases would, and they are not "
        "treated as a fair sample of them. Where no outcome is known, the rate is the model's."
    )


def _times(*ratios: float) -> str:
    return number(*ratios, unit="×", decimals=2)
