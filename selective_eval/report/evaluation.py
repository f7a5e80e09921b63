"""The evaluation report: which sections it has, and in what order."""

from collections.abc import Callable, Iterable, Iterator

from selective_eval.evaluate.result import Evaluation
from selective_eval.report.page import render
from selective_eval.report.reading import doubts, sweep_leads
from selective_eval.report.sections import assumptions, comparison, opening, people, profit, record
from selective_eval.report.sections.blocks import Block, aside, caution, heading, text
from selective_eval.report.words import Words

# Every policy gets a verdict. Beyond this many, the details would bury it.
_MOST_POLICIES_IN_DETAIL = 4
_Section = Callable[[Evaluation, str], Iterable[Block]]


def evaluation_page(evaluation: Evaluation) -> str:
    """Render the report as one HTML page."""
    return render(
        "evaluation.html",
        definitions=opening.definitions(evaluation),
        unconverged=[run for run, d in evaluation._fitted.runs.items() if not d.converged],
        openings=[opening.opening(evaluation, verdict) for verdict in evaluation._verdicts],
        main_chart=opening.main_chart(evaluation),
        failed=opening.failed_checks(evaluation),
        cautions=[check.name for check in evaluation.checks if check.status == "warn"],
        guide=list(_reading_guide(evaluation)),
        sections={title: list(blocks) for title, blocks in _sections(evaluation).items()},
    )


def _sections(evaluation: Evaluation) -> dict[str, Iterable[Block]]:
    sweep = {}
    if evaluation._fitted.sweep is not None:
        sweep["What if the deciders knew more?"] = _each_policy(evaluation, assumptions.sweep)
    return {
        **(sweep if sweep_leads(evaluation) else {}),
        **(_questions(evaluation) if evaluation.headline else {}),
        "What happens at other volumes?": _each_policy(evaluation, assumptions.curves),
        "What does each answer assume?": _each_policy(evaluation, assumptions.ladder),
        **sweep,
        "Checks": record.checks(evaluation),
        "Diagnostics": record.diagnostics(evaluation),
        "What was read": record.what_was_read(evaluation),
        "Audit trail": record.audit_trail(evaluation),
    }


def _questions(evaluation: Evaluation) -> dict[str, Iterable[Block]]:
    def if_given(given: object, section: _Section, lack: str) -> Iterable[Block]:
        return _each_policy(evaluation, section) if given else [aside(f"Not answered. {lack}")]

    roles, gain = evaluation.log.roles, evaluation._fitted.analysis.gain
    better = _each_policy(evaluation, comparison.against_deciders)
    return {
        "Is it better than today's deciders?": [*better, *comparison.between_policies(evaluation)],
        "Who changes?": _each_policy(evaluation, comparison.swaps),
        "Where should the cut-off be?": if_given(
            gain, profit.cutoff, "It needs what a case earns and costs: --gain and --loss."
        ),
        "How good is the score on all cases?": _each_policy(evaluation, people.accuracy),
        "Is it fair?": if_given(roles.groups, people.fairness, "It needs groups: --group."),
        "How does each decider do?": if_given(
            roles.decider, people.caseloads, "It needs a column of deciders: --decider."
        ),
        "What would settle it?": _each_policy(evaluation, comparison.trial),
        "Can I train on this?": [_training(evaluation)],
    }


def _each_policy(evaluation: Evaluation, section: _Section) -> Iterator[Block]:
    for policy in evaluation.policies[:_MOST_POLICIES_IN_DETAIL]:
        if len(evaluation.policies) > 1:
            yield heading(policy)
        yield from section(evaluation, policy)


def _training(evaluation: Evaluation) -> Block:
    count, words = evaluation._fitted.analysis.imputations, Words.of(evaluation)
    contents = f"each case's probability that it would {words.bad}"
    return text(
        f"imputed.csv holds {contents}, and {count:,} plausible sets of outcomes."
        if count
        else f"With --imputations 20, imputed.csv holds {contents}, and 20 sets of outcomes.",
        "Train once on each set and compare the results. The filled-in outcomes carry this "
        "report's assumptions and no new evidence, so they cannot validate a new score.",
    )


def _reading_guide(evaluation: Evaluation) -> Iterator[Block]:
    words, headline = Words.of(evaluation), evaluation.headline
    if headline is None:
        yield text("No model ran, so the questions that need estimated outcomes are not answered.")
    else:
        fit = evaluation.fits[headline]
        yield aside(
            f"Unknown outcomes are estimated by the model {headline}"
            + " (a Laplace approximation)" * getattr(fit, "approximate", False)
            + ", which assumes that nothing is hidden" * (headline == "kernel")
            + f". A figure in brackets is its {words.range} for the cases in this log, if the "
            "model is right.",
            "It spans all the swept assumptions, and the figure before it is only their average."
            * bool(getattr(fit, "assumed_rho", ())),
            f"The {words.rate} counts {words.events} among accepted cases only.",
        )
        if not evaluation._fitted.identified and headline in ("cfbi", "cfbi-flexible"):
            yield caution(f"This log leaves {headline} unidentified: its figures echo its priors.")
        if doubts(evaluation):
            yield caution(
                "A check failed, so the model's figures below may be wrong by more than their "
                "ranges show. They do not overrule the verdict."
            )
    if len(evaluation.policies) > _MOST_POLICIES_IN_DETAIL:
        yield aside(
            f"The sections cover the first {_MOST_POLICIES_IN_DETAIL} policies. curve.csv and "
            "answers.csv cover them all."
        )
