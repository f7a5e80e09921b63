"""The evaluation report: which sections it has, and in what order."""

from collections.abc import Callable, Iterable, Iterator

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
_Section = Callable[[Findings, str], Iterable[Block]]


@with_default_look
def evaluation_page(findings: Findings) -> str:
    """Render the report as one HTML page."""
    sections = {title: list(blocks) for title, blocks in _sections(findings).items()}
    return render(
        "evaluation.html",
        definitions=opening.definitions(findings),
        unconverged=[run for run, d in findings.runs.items() if not d.converged],
        advice=convergence_advice(findings.runs, findings.model),
        answer=recommendation.answer(findings),
        failed=opening.failed_checks(findings),
        cautions=[check.name for check in findings.checks if check.status == "warn"],
        guide=list(_reading_guide(findings)),
        sections={title: blocks for title, blocks in sections.items() if blocks},
    )


def _sections(findings: Findings) -> dict[str, Iterable[Block]]:
    first: dict[str, Iterable[Block]] = {
        "Which strategies were tried?": recommendation.strategies(findings),
        "Could a policy decide alone?": verdict.verdicts(findings),
    }
    if findings.headline and findings.settings["champion"]:
        first["Is it better than the champion?"] = comparison.against_champion(findings)
    if any(verdict.assumed_risk_ratios for verdict in findings.verdicts.values()):
        first["How much worse could the refused be?"] = refused.evidence(findings)
    if findings.headline and findings.log.roles.has_strategy:
        first["The old strategy and its overrides"] = refused.old_strategy(findings)
    if findings.by_age is not None:
        events = "successes" if findings.log.roles.wanted else "failures"
        first[f"How do {events} build up with age?"] = timing.ages(findings)
    sweep = {}
    if findings.has_sweep:
        sweep["What if the deciders knew more?"] = _each_policy(findings, assumptions.sweep)
    return {
        **first,
        **(sweep if findings.sweep_leads else {}),
        **(_questions(findings) if findings.headline else {}),
        "What happens at other volumes?": _each_policy(findings, assumptions.curves),
        "What does each answer assume?": _each_policy(findings, assumptions.ladder),
        **sweep,
        "Checks": record.checks(findings),
        **(
            {"Which assumptions did the data move?": priors.priors(findings)}
            if _has_priors(findings)
            else {}
        ),
        "Diagnostics": record.diagnostics(findings),
        "What was read": record.what_was_read(findings),
        "Audit trail": record.audit_trail(findings),
    }


def _has_priors(findings: Findings) -> bool:
    fit = findings.headline and findings.fits.get(str(findings.model))
    return bool(fit and (findings.priors.get(fit.method) or fit.stage_priors))


def _questions(findings: Findings) -> dict[str, Iterable[Block]]:
    def if_given(given: object, section: _Section, lack: str) -> Iterable[Block]:
        return _each_policy(findings, section) if given else [aside(f"Not answered. {lack}")]

    roles = findings.log.roles
    aim = findings.settings["gain"] or findings.settings["target_bad_rate"]
    better = _each_policy(findings, comparison.against_deciders)
    further = {}
    if roles.exposure:
        further["What is lent and lost?"] = _each_policy(findings, profit.money)
    if roles.period:
        further["Does it hold in every period?"] = _each_policy(findings, timing.periods)
    impact, skills = {}, {}
    if findings.settings["disparity"]:
        impact["Are like cases treated alike?"] = groups.disparity(findings)
    if len(findings.log.deciders) > 1:
        skills["Do deciders differ in skill?"] = skill.skill(findings)
        skills["Do deciders add to the score?"] = _each_policy(findings, skill.departures)
    return {
        "Is it better than today's deciders?": [*better, *comparison.between_policies(findings)],
        "Who changes?": _each_policy(findings, comparison.swaps),
        **further,
        "Where should the cut-off be?": if_given(
            aim, profit.cutoff, "It needs --gain and --loss, or --target-bad-rate."
        ),
        "How good is the score on all cases?": _each_policy(findings, people.accuracy),
        "Is it fair?": if_given(roles.groups, people.fairness, "It needs groups: --group."),
        **impact,
        "How does each decider do?": if_given(
            roles.decider, people.caseloads, "It needs a column of deciders: --decider."
        ),
        **skills,
        "What would settle it?": _each_policy(findings, comparison.trial),
        "Can I train on this?": [_training(findings)],
    }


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
    words, headline = findings.words, findings.headline
    if headline is None:
        yield text("No model ran, so the questions that need estimated outcomes are not answered.")
    else:
        caveats = findings.caveats[headline]
        how = caveats.get("approximate") or caveats.get("outside")
        approximate = f" ({how})" if how else ""
        unhidden = ", which assumes that nothing is hidden" if "nothing-hidden" in caveats else ""
        scaled = ", and scaled to your own assumption" * (headline != findings.model)
        swept = (
            "It spans all the swept assumptions, and the figure before it is only their average."
        )
        yield aside(
            f"Unknown outcomes are estimated by the model {findings.model}{approximate}{unhidden}"
            f"{scaled}. A figure in brackets is its {words.range} for new cases from the same "
            "source, if the model is right.",
            swept if "swept" in caveats and findings.has_sweep else "",
            f"The {words.rate} counts {words.events} among accepted cases only.",
            "answers.csv also has ranges for the log's own cases.",
        )
        if "unidentified" in caveats:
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
