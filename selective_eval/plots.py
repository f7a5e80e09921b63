"""Every chart of the reports, as a function of an :class:`Evaluation` or an :class:`OpeResult`.

Each returns a matplotlib figure, which a notebook shows and ``savefig`` saves. None touches
pyplot's global state. Where a chart shows one policy, ``policy`` is by default the first.
"""

from collections.abc import Sequence

from matplotlib.figure import Figure

from selective_eval.core.messages import InputError
from selective_eval.evaluate.outputs import findings_of, predictive_table
from selective_eval.evaluate.result import Evaluation, assessment_of
from selective_eval.ope.result import OpeResult, ope_findings
from selective_eval.report.charts import answers, curves, diagnostics, people, timing
from selective_eval.report.charts import ope as ope_charts
from selective_eval.report.charts.evidence import evidence as evidence_chart
from selective_eval.report.findings import Findings

__all__ = [
    "ages",
    "calibration",
    "caseloads",
    "curve",
    "evidence",
    "fairness",
    "ladder",
    "ope_distributions",
    "ope_outcomes",
    "ope_values",
    "ope_witnesses",
    "periods",
    "predictive",
    "priors",
    "profit",
    "sensitivity",
    "skill",
    "swaps",
    "traces",
]


def curve(
    evaluation: Evaluation, policy: str | None = None, *, methods: Sequence[str] = ()
) -> Figure:
    """Plot the failure rate against the acceptance rate, beside the deciders' own.

    Parameters
    ----------
    policy
        By default the only one, or else the headline's curve for each of the first six.
    methods
        By default the headline, the tightest bounds and ``labelled-only``.

    Examples
    --------
    >>> import selective_eval as se
    >>> se.plots.curve(se.demo(progress=False)).savefig("curve.png")
    """
    return curves.curve(_findings(evaluation), policy, methods=methods)


def ladder(evaluation: Evaluation, policy: str | None = None) -> Figure:
    """Plot each method's interval at the deciders' acceptance rate, weakest assumption first.

    Examples
    --------
    >>> import selective_eval as se
    >>> se.plots.ladder(se.demo(progress=False)).savefig("ladder.png")
    """
    return curves.ladder(_findings(evaluation), policy)


def sensitivity(evaluation: Evaluation, policy: str | None = None) -> Figure:
    """Plot the difference from the deciders against the assumed hidden correlation.

    Examples
    --------
    >>> import selective_eval as se
    >>> se.plots.sensitivity(se.demo(progress=False)).savefig("sensitivity.png")
    """
    assessment_of(evaluation).fitted.swept()  # An error, if there is no sweep.
    findings = _findings(evaluation)
    if not findings.has_sweep:
        raise InputError("The old strategy made every refusal, so use plots.evidence instead.")
    return curves.sensitivity(findings, policy)


def evidence(evaluation: Evaluation, policy: str | None = None) -> Figure:
    """Plot the assumed range of the risk ratio, beside the break-even and the log's own evidence.

    Examples
    --------
    >>> import selective_eval as se
    >>> se.plots.evidence(se.demo(world="lending", progress=False)).savefig("evidence.png")
    """
    return evidence_chart(_findings(evaluation), policy)


def swaps(evaluation: Evaluation, policy: str | None = None) -> Figure:
    """Plot the bad rates of the cases whose decision would change, and of the others.

    Examples
    --------
    >>> import selective_eval as se
    >>> se.plots.swaps(se.demo(progress=False)).savefig("swaps.png")
    """
    return answers.swaps(_findings(evaluation, answered=True), policy)


def profit(evaluation: Evaluation, policy: str | None = None) -> Figure:
    """Plot profit against the acceptance rate, with the gain and loss given to ``evaluate``.

    Examples
    --------
    >>> import selective_eval as se
    >>> table = se.simulate_log(cases=500)
    >>> roles = dict(decision="accepted", outcome="failed", features="x")
    >>> result = se.evaluate(table, **roles, gain=1, loss=2, methods="kernel", progress=False)
    >>> se.plots.profit(result).savefig("profit.png")
    """
    return answers.profit(_findings(evaluation, answered=True), policy)


def calibration(evaluation: Evaluation, policy: str | None = None) -> Figure:
    """Plot the bad rate in each tenth of the score, for all cases and for the accepted alone.

    Examples
    --------
    >>> import selective_eval as se
    >>> se.plots.calibration(se.demo(progress=False)).savefig("calibration.png")
    """
    return answers.calibration(_findings(evaluation, answered=True), policy)


def fairness(
    evaluation: Evaluation, policy: str | None = None, *, group: str | None = None
) -> Figure:
    """Plot acceptance and error rates by group. ``group`` is by default the log's first.

    Examples
    --------
    >>> import selective_eval as se
    >>> table = se.simulate_log(cases=500).assign(sex=["f", "m"] * 250)
    >>> roles = dict(decision="accepted", outcome="failed", features="x")
    >>> result = se.evaluate(table, **roles, groups="sex", methods="kernel", progress=False)
    >>> se.plots.fairness(result).savefig("fairness.png")
    """
    return answers.fairness(_findings(evaluation, answered=True), policy, group=group)


def caseloads(evaluation: Evaluation, policy: str | None = None) -> Figure:
    """Plot each decider against the policy on the same caseload, by the decider's leniency.

    Examples
    --------
    >>> import selective_eval as se
    >>> se.plots.caseloads(se.demo(progress=False)).savefig("caseloads.png")
    """
    return answers.caseloads(_findings(evaluation, answered=True), policy)


def skill(evaluation: Evaluation) -> Figure:
    """Plot each decider's skill against their leniency.

    Examples
    --------
    >>> import selective_eval as se
    >>> se.plots.skill(se.demo(progress=False)).savefig("skill.png")
    """
    return people.skill(_findings(evaluation, answered=True))


def ages(evaluation: Evaluation) -> Figure:
    """Plot the share of accepted cases that has failed by each age, for each vintage.

    Examples
    --------
    >>> import selective_eval as se
    >>> table = se.simulate_log(cases=500).assign(months=[3, 6, 9, 12, 15] * 100)
    >>> roles = dict(decision="accepted", outcome="failed", duration="months", horizon=12)
    >>> result = se.evaluate(table, **roles, features="x", methods="kernel", progress=False)
    >>> se.plots.ages(result).savefig("ages.png")
    """
    return timing.ages(_findings(evaluation))


def periods(evaluation: Evaluation, policy: str | None = None) -> Figure:
    """Plot the difference from the deciders, or from the champion, in each period.

    Examples
    --------
    >>> import selective_eval as se
    >>> table = se.simulate_log(cases=500).assign(year=[2024, 2025] * 250)
    >>> roles = dict(decision="accepted", outcome="failed", features="x", period="year")
    >>> result = se.evaluate(table, **roles, methods="kernel", progress=False)
    >>> se.plots.periods(result).savefig("periods.png")
    """
    return timing.periods(_findings(evaluation, answered=True), policy)


def traces(evaluation: Evaluation, method: str | None = None) -> Figure:
    """Plot each chain's draws and ranks. Of a sweep, the run with the highest R-hat is shown.

    Examples
    --------
    >>> import selective_eval as se
    >>> se.plots.traces(se.demo(progress=False)).savefig("traces.png")
    """
    return diagnostics.traces(assessment_of(evaluation).fitted.imputer(method).require_sampled())


def priors(evaluation: Evaluation, method: str | None = None) -> Figure:
    """Plot the prior against the posterior, for up to six single parameters.

    Examples
    --------
    >>> import selective_eval as se
    >>> se.plots.priors(se.demo(progress=False)).savefig("priors.png")
    """
    return diagnostics.priors(assessment_of(evaluation).fitted.imputer(method))


def predictive(evaluation: Evaluation, method: str | None = None) -> Figure:
    """Plot what the model would reproduce against what was observed, along the first policy.

    Examples
    --------
    >>> import selective_eval as se
    >>> se.plots.predictive(se.demo(progress=False)).savefig("predictive.png")
    """
    rows, words = predictive_table(assessment_of(evaluation), method), _findings(evaluation).words
    return diagnostics.predictive(diagnostics.worded_predictive(rows, words), words)


def ope_values(result: OpeResult) -> Figure:
    """Plot each policy's value and interval, by method.

    Examples
    --------
    >>> import pandas as pd, selective_eval as se
    >>> log = pd.DataFrame({"offer": ["a", "b"] * 20, "paid": range(40)})
    >>> result = se.ope(log, context=(), action="offer", reward="paid", target=lambda rows: "b")
    >>> se.plots.ope_values(result).savefig("values.png")
    """
    return ope_charts.values(ope_findings(result))


def ope_distributions(result: OpeResult) -> Figure:
    """Plot the reward's mean embedding and cumulative distribution under each policy.

    Examples
    --------
    >>> import pandas as pd, selective_eval as se
    >>> log = pd.DataFrame({"offer": ["a", "b"] * 20, "paid": range(40)})
    >>> result = se.ope(log, context=(), action="offer", reward="paid", target=lambda rows: "b")
    >>> se.plots.ope_distributions(result).savefig("distributions.png")
    """
    return ope_charts.distributions(ope_findings(result))


def ope_witnesses(result: OpeResult) -> Figure:
    """Plot where two policies' distributions of the reward differ.

    Examples
    --------
    >>> import pandas as pd, selective_eval as se
    >>> log = pd.DataFrame({"offer": ["a", "b"] * 20, "paid": range(40)})
    >>> result = se.ope(log, context=(), action="offer", reward="paid", target=lambda rows: "b")
    >>> se.plots.ope_witnesses(result).savefig("witnesses.png")
    """
    return ope_charts.witnesses(ope_findings(result))


def ope_outcomes(result: OpeResult) -> Figure:
    """Plot the ultimate outcome's cumulative distribution under each policy.

    Examples
    --------
    >>> import pandas as pd, selective_eval as se
    >>> log = pd.DataFrame({"offer": ["a", "b"] * 20, "paid": range(40)})
    >>> roles = dict(context=(), action="offer", reward="paid", outcome="kept")
    >>> later = log.assign(kept=log["paid"] // 3)
    >>> result = se.ope(log, **roles, target=lambda rows: "b", outcomes=later)
    >>> se.plots.ope_outcomes(result).savefig("outcomes.png")
    """
    return ope_charts.outcomes(ope_findings(result))


def _findings(evaluation: Evaluation, answered: bool = False) -> Findings:
    return findings_of(assessment_of(evaluation), answered=answered)
