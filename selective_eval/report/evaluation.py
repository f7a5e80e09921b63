"""The evaluation report: which sections it has, and in what order."""

from collections.abc import Callable, Iterable, Iterator, Mapping

from selective_eval.checks.results import convergence_advice
from selective_eval.report.findings import Findings
from selective_eval.report.page import (
    Block,
    aside,
    caution,
    heading,
    render,
    text,
    with_default_look,
)
from selective_eval.report.sections import (
    assumptions,
    comparison,
    glossary,
    groups,
    opening,
    people,
    priors,
    profit,
    recommendation,
    record,
    refused,
    skill,
    timing,
    verdict,
)

# Every policy gets a verdict. Beyond this many, the details would bury it.
_MOST_POLICIES_IN_DETAIL = 4
_SWEEP = "What if the deciders knew more?"
_Section = Callable[[Findings, str], Iterable[Block]]
_Titled = Iterator[tuple[str, Iterable[Block]]]


@with_default_look
def evaluation_page(findings: Findings) -> str:
    """Render the report as one HTML page."""
    return render(
        "evaluation.html",
        run_date=findings.run_date,
        simulated=opening.simulation_notice(findings.log),
        scope=opening.scope(findings),
        unconverged=[run for run, d in findings.runs.items() if not d.converged],
        advice=convergence_advice(findings.runs, findings.model),
        answer=recommendation.answer(findings),
        failed=opening.failed_checks(findings),
        cautions=[check.name for check in findings.concerns if check.status == "warn"],
        guide=list(_reading_guide(findings)),
        sections=_not_empty(_main_sections(findings)),
        appendix=_not_empty(_appendix(findings)),
    )


def _not_empty(sections: _Titled) -> Mapping[str, list[Block]]:
    return {title: own for title, blocks in sections if (own := list(blocks))}


def _main_sections(findings: Findings) -> _Titled:
    """What a committee asks."""
    roles = findings.log.roles
    yield "Which strategies were tried?", recommendation.strategies(findings)
    yield "Could a policy decide alone?", verdict.verdicts(findings)
    if findings.headline and findings.settings["champion"]:
        yield "Is it better than the champion?", comparison.against_champion(findings)
    if any(verdict.assumed_risk_ratios for verdict in findings.verdicts.values()):
        yield f"How much worse could the {findings.words.refused} be?", refused.evidence(findings)
    if findings.headline and roles.has_strategy:
        yield "Today's rules and their overrides", refused.old_strategy(findings)
    if findings.by_age is not None:
        events = "successes" if roles.wanted else "failures"
        yield f"How do {events} build up with age?", timing.ages(findings)
    if _sweep_is_the_answer(findings):
        yield _SWEEP, _each_policy(findings, assumptions.sweep)
    if findings.headline:
        yield from _questions(findings)
    yield "Checks", record.checks(findings)


def _questions(findings: Findings) -> _Titled:
    """Those that need estimated outcomes, and that the log's roles allow."""
    roles, settings = findings.log.roles, findings.settings
    better = _each_policy(findings, comparison.against_deciders)
    yield "Is it better than today's decisions?", [*better, *comparison.between_policies(findings)]
    yield "Who changes?", _each_policy(findings, comparison.swaps)
    if roles.exposure:
        yield "What is lent and lost?", _each_policy(findings, profit.money)
    if roles.period:
        yield "Does it hold in every period?", _each_policy(findings, timing.periods)
    if settings["gain"] or settings["target_bad_rate"]:
        yield "Where should the cut-off be?", _each_policy(findings, profit.cutoff)
    yield "How good is the score on all cases?", _each_policy(findings, people.accuracy)
    if roles.groups:
        yield "Is it fair?", _each_policy(findings, people.fairness)
    if settings["disparity"]:
        yield "Are like cases treated alike?", groups.disparity(findings)
    if roles.decider:
        yield "How does each decider do?", _each_policy(findings, people.caseloads)
    if len(findings.log.deciders) > 1:
        yield "Do deciders differ in skill?", skill.skill(findings)
        yield "Do deciders add to the score?", _each_policy(findings, skill.departures)
    yield "What would settle it?", _each_policy(findings, comparison.trial)


def _appendix(findings: Findings) -> _Titled:
    """The methods and the record, for a validator."""
    yield "Terms", glossary.terms(findings)
    ladders = _each_policy(findings, assumptions.ladder)
    yield "What does each method assume?", [*ladders, *assumptions.skipped(findings)]
    yield "What happens at other volumes?", _each_policy(findings, assumptions.curves)
    if findings.has_sweep and not _sweep_is_the_answer(findings):
        yield _SWEEP, _each_policy(findings, assumptions.sweep)
    if _has_priors(findings):
        yield "Which assumptions did the data move?", priors.priors(findings)
    yield "Diagnostics", record.diagnostics(findings)
    if findings.headline:
        yield "Can I train on this?", [_training(findings)]
    yield "What was read", record.what_was_read(findings)
    yield "Audit trail", record.audit_trail(findings)


def _sweep_is_the_answer(findings: Findings) -> bool:
    """Under a declared strategy it bears only on the few overrides."""
    return findings.sweep_leads and not findings.log.roles.has_strategy


def _has_priors(findings: Findings) -> bool:
    fit = findings.headline and findings.fits.get(str(findings.model))
    return bool(fit and (findings.priors.get(fit.method) or fit.stage_priors))


def _each_policy(findings: Findings, section: _Section) -> Iterator[Block]:
    for policy in findings.policies[:_MOST_POLICIES_IN_DETAIL]:
        if len(findings.policies) > 1:
            yield heading(policy)
        yield from section(findings, policy)


def _training(findings: Findings) -> Block:
    count, words = findings.settings["imputations"], findings.words
    contents = f"each case's probability that it would {words.bad}"
    return text(
        f"imputed.csv holds {contents}, and {count:,} plausible sets of outcomes."
        if count
        else f"With --imputations 20, imputed.csv holds {contents}, and 20 sets of outcomes.",
        "Train once on each set and compare the results. For scorecard tools, --training-set gives "
        "two weighted rows for each unknown outcome. The filled-in outcomes carry this report's "
        "assumptions and no new evidence, so they cannot validate a new score.",
    )


def _reading_guide(findings: Findings) -> Iterator[Block]:
    if headline := findings.headline:
        if "unidentified" in findings.caveats[headline]:
            yield caution(f"This log leaves {headline} unidentified: its figures echo its priors.")
        if findings.doubts():
            yield caution(
                "A check failed, so the model's figures below are in doubt, and any range that it "
                "spoils is withheld. They do not overrule the verdict."
            )
    if len(findings.policies) > _MOST_POLICIES_IN_DETAIL:
        yield aside(
            f"The sections cover the first {_MOST_POLICIES_IN_DETAIL} policies. curve.csv and "
            "answers.csv cover them all."
        )
