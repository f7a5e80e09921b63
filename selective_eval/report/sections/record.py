"""The checks, the diagnostics, what was read, and the audit trail."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict
from typing import Any

import numpy as np

from selective_eval.log.description import cases_hash, describe_log
from selective_eval.log.known import had_the_event
from selective_eval.questions.accuracy import MOST_CASES
from selective_eval.report.charts import diagnostics as charts
from selective_eval.report.findings import Findings, rows_of
from selective_eval.report.numbers import number, percent, ranged, whole
from selective_eval.report.page import Block, aside, chart, check_list, facts, table, text
from selective_eval.report.words import capitalised, named

_GRAVEST_FIRST = ("fail", "warn", "not-testable", "pass")


def checks(findings: Findings) -> Iterator[Block]:
    """Every check, the gravest first."""
    words = findings.words
    if words.renames_decisions:
        yield aside(f"From here on, accepted means {words.accepted}, and refused {words.refused}.")
    yield check_list(sorted(findings.checks, key=lambda c: _GRAVEST_FIRST.index(c.status)))


def diagnostics(findings: Findings) -> Iterator[Block]:
    """Convergence, traces and ranks, and the predictive check."""
    runs = findings.runs
    for name, how in {fit.method: fit.approximation for fit in findings.models}.items():
        if how:
            yield text(f"The log is so large that {name} took a {how}. --exact samples all of it.")
    if error := max((run.subsample_error for run in runs.values()), default=0.0):
        yield text(
            f"By a check against the whole log, that moved no failure rate's range by more than "
            f"{error:.2f} of its standard deviation."
        )
    if runs:
        yield text("For a statistician. R-hat should be near 1, and ESS in the hundreds.")
        yield table(
            {
                "Run": runs,
                "Converged": ["yes" if d.converged else "NO" for d in runs.values()],
                "R-hat": [number(d.r_hat, decimals=3) for d in runs.values()],
                "Bulk ESS": [number(d.ess_bulk, decimals=0) for d in runs.values()],
                "Tail ESS": [number(d.ess_tail, decimals=0) for d in runs.values()],
                "Divergences": [f"{d.divergences:,} of {d.draws:,}" for d in runs.values()],
            },
            labels=2,
        )
    for method, fit in findings.fits.items():
        if fit.sampled and fit.diagnostics and (method == findings.model or not fit.converged):
            caption = f"Traces and ranks of {method}. Chains should overlap, and ranks be even."
            yield chart(charts.traces(fit.sampled), caption)
    if findings.predictive is not None:
        yield from _predictive(findings)


def what_was_read(findings: Findings) -> Iterator[Block]:
    """Counts, notices and a summary of each feature."""
    log, words = findings.log, findings.words
    found, events = describe_log(log, findings.stages.known), had_the_event(log)
    counts = {
        "Rows read": found["rows_read"],
        **{f"Left out: {reason}": count for reason, count in found["left_out"].items()},
        "Cases": found["cases"],
        "Accepted": found["accepted"],
        f"Known {words.events}": events.sum(),
        "Outcomes pending": found["pending"],
        "Never taken up": found.get("not_taken_up"),
        "Accepted in a trial": found["trial"],
        "Deciders": found["deciders"],
        "Strata": found["strata"],
    }
    yield facts({name: whole(count) for name, count in counts.items() if count})
    if log.roles.weight:
        yield aside(f"These are rows. All other figures are weighted by {named(log.roles.weight)}.")
    yield from map(aside, log.ledger.notices)
    if features := found["features"]:
        yield table(
            {
                "Feature": features,
                "Read as": [_kind(about) for about in features.values()],
                "Missing": [whole(about["missing"]) for about in features.values()],
            },
            labels=2,
        )


def audit_trail(findings: Findings) -> Iterator[Block]:
    """What it takes to repeat the run."""
    log = findings.log
    settings, defaults = _flat(findings.settings), _flat(findings.default_settings)
    changed = {name: value for name, value in settings.items() if value != defaults.get(name)}
    source = {f"Source {name}": value for name, value in log.ledger.source.items()}
    policies = {
        name: f"{kind}, added after the fit" if name in findings.late else kind
        for name, kind in findings.kinds.items()
    }
    yield facts(
        {
            "Run date": findings.run_date or "not recorded",
            **source,
            "SHA-256 of the cases": cases_hash(log),
            "Seed": findings.settings["seed"],
            "Policies": _listed(policies),
            "Column roles": _listed(asdict(log.roles)),
            "Settings": _listed(settings),
            "Settings that are not the defaults": _listed(changed) or "none",
            **{f"Priors of {name}": _priors_listed(findings, name) for name in findings.priors},
            **_draws_used(findings),
            "Versions": _listed(findings.versions, " "),
        }
    )


def _predictive(findings: Findings) -> Iterator[Block]:
    assert findings.predictive is not None
    words = findings.words
    rows = charts.worded_predictive(findings.predictive, words)
    known = rows.dropna()
    inside = known["observed"].between(known["lower"] - 1e-9, known["upper"] + 1e-9)
    yield chart(
        charts.predictive(rows, words),
        f"Predictive check along {named(findings.policies[0])}: {inside.sum()} of {len(known)} "
        f"observed figures lie in the model's {words.range}.",
        _subset(findings),
        f"It uses a sample of {MOST_CASES:,} cases." if len(findings.log) > MOST_CASES else "",
        "A good fit to what was observed does not show that the model is right about refusals.",
    )
    accepted, outcomes = (rows_of(rows, quantity=name) for name in ("accepted", "bad_rate"))
    yield table(
        {
            "Band" + ", within the rules" * (not findings.log.passed.all()): accepted["band"],
            "Accepted, observed": accepted["observed"].map(percent),
            "Accepted, model": ranged(accepted, percent),
            f"{capitalised(words.rate)}, observed": outcomes["observed"].map(percent),
            f"{capitalised(words.rate)}, model": ranged(outcomes, percent),
        }
    )


def _subset(findings: Findings) -> str:
    """The predictive check leaves out the cases that a rule turns down."""
    log = findings.log
    if log.passed.all():
        return ""
    share = np.average(log.accepted[log.passed], weights=log.weights[log.passed])
    return (
        f"It covers only the {log.passed.sum():,} cases that met today's rules, of which "
        f"{percent(share)} were accepted. Of all cases, {percent(findings.deciders_rate)} were."
    )


def _priors_listed(findings: Findings, name: str) -> str:
    priors, fit = (
        findings.priors[name],
        next((x for x in findings.models if x.method == name), None),
    )
    fixed = {"rho": f"fixed at each of {fit.assumed_rho}"} if fit and fit.assumed_rho else {}
    return _listed({**priors, **fixed}, " ~ ") + (
        "" if priors else " (sampled elsewhere; not recorded)"
    )


def _draws_used(findings: Findings) -> dict[str, str]:
    if findings.headline is None or findings.answers is None:
        return {}
    used, held = findings.answers.draws, findings.fits[findings.headline].size
    thinned = f"The other answers use an evenly thinned {used:,}, so last digits may differ."
    return {"Draws": f"The verdict and curves use {held:,}. {thinned if used < held else ''}"}


def _kind(about: dict[str, Any]) -> str:
    if "levels" in about:
        return f"{len(about['levels']):,} categories"
    return f"a number, with mean {about['mean']:,.5g}"


def _flat(settings: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for name, value in settings.items():
        nested = isinstance(value, Mapping)
        flat |= _flat(value, f"{prefix}{name}.") if nested else {prefix + name: value}
    return flat


def _listed(items: Mapping[str, Any], joint: str = " = ") -> str:
    return "; ".join(
        f"{name}{joint}{', '.join(map(str, value)) if isinstance(value, tuple) else value}"
        for name, value in items.items()
        if value is not None and value != ()
    )
