"""The charts, each as a function of an :class:`Evaluation` or an :class:`OpeResult`.

Each returns a matplotlib figure, which a notebook shows and ``savefig`` saves. None touches
pyplot's global state. Where a chart shows one policy, ``policy`` is by default the first.

Given ``ax``, a chart draws only there, and returns the figure that holds it. A chart of several
panels takes a list or an array of axes, one for each, row by row.
"""

from collections.abc import Sequence

import pandas as pd
from matplotlib.figure import Figure

from selective_eval.core.messages import InputError
from selective_eval.evaluate.asking import all_answers
from selective_eval.evaluate.outputs import findings_of, predictive_table
from selective_eval.evaluate.result import Evaluation, assessment_of
from selective_eval.ope.result import OpeResult, ope_findings
from selective_eval.outcomes.effects import feature_effects
from selective_eval.report.charts import answers, curves, diagnostics, people, timing
from selective_eval.report.charts import effects as effect_charts
from selective_eval.report.charts import ope as ope_charts
from selective_eval.report.charts.evidence import evidence as evidence_chart
from selective_eval.report.charts.frontier import frontier as frontier_chart
from selective_eval.report.charts.marks import Ax
from selective_eval.report.charts.trial import trial as trial_chart
from selective_eval.report.findings import Findings

__all__ = [
    "ages",
    "calibration",
    "caseloads",
    "curve",
    "effects",
    "evidence",
    "fairness",
    "frontier",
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
    "trial",
]


def curve(
    evaluation: Evaluation, policy: str | None = None, *, methods: Sequence[str] = (), ax: Ax = None
) -> Figure:
    """Plot the failure rate against the acceptance rate, beside the deciders' own.

    Parameters
    ----------
    policy
        By default the only one, or else the headline's curve for each of the first six.
    methods
        By default the headline, the tightest bounds and ``labelled-only``.
    ax
        Axes of your own to draw on. Every chart takes it.

    Examples
    --------
    >>> import selective_eval as se
    >>> se.plots.curve(se.demo(progress=False)).savefig("curve.png")
    """
    return curves.curve(_findings(evaluation), policy, methods=methods, ax=ax)


def ladder(evaluation: Evaluation, policy: str | None = None, *, ax: Ax = None) -> Figure:
    """Plot each method's interval at the deciders' acceptance rate, weakest assumption first.

    Examples
    --------
    >>> import selective_eval as se
    >>> se.plots.ladder(se.demo(progress=False)).savefig("ladder.png")
    """
    return curves.ladder(_findings(evaluation), policy, ax=ax)


def sensitivity(evaluation: Evaluation, policy: str | None = None, *, ax: Ax = None) -> Figure:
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
    return curves.sensitivity(findings, policy, ax=ax)


def evidence(evaluation: Evaluation, policy: str | None = None, *, ax: Ax = None) -> Figure:
    """Plot the assumed range of the risk ratio, beside the break-even and the log's own evidence.

    Examples
    --------
    >>> import selective_eval as se
    >>> se.plots.evidence(se.demo(world="lending", progress=False)).savefig("evidence.png")
    """
    return evidence_chart(_findings(evaluation), policy, ax=ax)


def frontier(evaluation: Evaluation, *, ax: Ax = None) -> Figure:
    """Plot the best failures or profit at each volume, with today and the recommendation marked.

    Examples
    --------
    >>> import selective_eval as se
    >>> se.plots.frontier(se.demo(world="lending", progress=False)).savefig("frontier.png")
    """
    return frontier_chart(_findings(evaluation, advised=True), ax=ax)


def trial(plan: pd.DataFrame, *, ax: Ax = None) -> Figure:
    """Plot a trial's chance of settling against its cost, from :meth:`Evaluation.plan_trial`.

    Examples
    --------
    >>> import selective_eval as se
    >>> result = se.demo(world="lending", progress=False)
    >>> se.plots.trial(result.plan_trial(result.log.cases, cases=100)).savefig("trial.png")
    """
    if "plan" not in getattr(plan, "attrs", ()):
        raise InputError("Give the table that plan_trial returned, as it was returned.")
    return trial_chart(plan.attrs["plan"], ax=ax)


def swaps(evaluation: Evaluation, policy: str | None = None, *, ax: Ax = None) -> Figure:
    """Plot the bad rates of the cases whose decision would change, and of the others.

    Examples
    --------
    >>> import selective_eval as se
    >>> se.plots.swaps(se.demo(progress=False)).savefig("swaps.png")
    """
    return answers.swaps(_findings(evaluation, "swaps"), policy, ax=ax)


def profit(evaluation: Evaluation, policy: str | None = None, *, ax: Ax = None) -> Figure:
    """Plot profit against the acceptance rate, with the gain and loss given to ``evaluate``.

    Examples
    --------
    >>> import selective_eval as se
    >>> table = se.simulate_log(cases=500)
    >>> roles = dict(decision="accepted", outcome="failed", features="x")
    >>> result = se.evaluate(table, **roles, gain=1, loss=2, methods="kernel", progress=False)
    >>> se.plots.profit(result).savefig("profit.png")
    """
    return answers.profit(_findings(evaluation, "profit"), policy, ax=ax)


def calibration(evaluation: Evaluation, policy: str | None = None, *, ax: Ax = None) -> Figure:
    """Plot the bad rate in each tenth of the score, for all cases and for the accepted alone.

    Examples
    --------
    >>> import selective_eval as se
    >>> se.plots.calibration(se.demo(progress=False)).savefig("calibration.png")
    """
    return answers.calibration(_findings(evaluation, "calibration"), policy, ax=ax)


def fairness(
    evaluation: Evaluation, policy: str | None = None, *, group: str | None = None, ax: Ax = None
) -> Figure:
    """Plot acceptance and error rates by ``group``, by default the log's first, in three panels.

    Examples
    --------
    >>> import selective_eval as se
    >>> table = se.simulate_log(cases=500).assign(sex=["f", "m"] * 250)
    >>> roles = dict(decision="accepted", outcome="failed", features="x")
    >>> result = se.evaluate(table, **roles, groups="sex", methods="kernel", progress=False)
    >>> se.plots.fairness(result).savefig("fairness.png")
    """
    return answers.fairness(_findings(evaluation, "fairness"), policy, group=group, ax=ax)


def caseloads(evaluation: Evaluation, policy: str | None = None, *, ax: Ax = None) -> Figure:
    """Plot each decider against the policy on the same caseload, by the decider's leniency.

    Examples
    --------
    >>> import selective_eval as se
    >>> se.plots.caseloads(se.demo(progress=False)).savefig("caseloads.png")
    """
    return answers.caseloads(_findings(evaluation, "caseloads"), policy, ax=ax)


def skill(evaluation: Evaluation, *, ax: Ax = None) -> Figure:
    """Plot each decider's skill against their leniency.

    Examples
    --------
    >>> import selective_eval as se
    >>> se.plots.skill(se.demo(progress=False)).savefig("skill.png")
    """
    return people.skill(_findings(evaluation, "skill"), ax=ax)


def ages(evaluation: Evaluation, *, ax: Ax = None) -> Figure:
    """Plot the share of accepted cases that has failed by each age, for each vintage.

    Examples
    --------
    >>> import selective_eval as se
    >>> table = se.simulate_log(cases=500).assign(months=[3, 6, 9, 12, 15] * 100)
    >>> roles = dict(decision="accepted", outcome="failed", duration="months", horizon=12)
    >>> result = se.evaluate(table, **roles, features="x", methods="kernel", progress=False)
    >>> se.plots.ages(result).savefig("ages.png")
    """
    return timing.ages(_findings(evaluation), ax=ax)


def periods(evaluation: Evaluation, policy: str | None = None, *, ax: Ax = None) -> Figure:
    """Plot the difference from the deciders, or from the champion, in each period.

    Examples
    --------
    >>> import selective_eval as se
    >>> table = se.simulate_log(cases=500).assign(year=[2024, 2025] * 250)
    >>> roles = dict(decision="accepted", outcome="failed", features="x", period="year")
    >>> result = se.evaluate(table, **roles, methods="kernel", progress=False)
    >>> se.plots.periods(result).savefig("periods.png")
    """
    return timing.periods(_findings(evaluation, "periods"), policy, ax=ax)


def effects(
    evaluation: Evaluation,
    method: str | None = None,
    *,
    features: str | Sequence[str] = (),
    rho: float | None = None,
    ax: Ax = None,
) -> Figure:
    """Plot each feature's effect on the chances of refusal and of failure, in a panel for each.

    Cases are given each value in turn, in the feature's own units, and keep their other columns
    and their decider. The chance is measured from its average over the feature's values. Failure
    is that of a case if it were accepted, whatever its decider thought.

    Parameters
    ----------
    method
        By default the headline. Of a sweep, the range spans those at all its correlations.
    features
        By default every column that the model reads, other than the strata.
    rho
        One correlation of the sweep.

    Examples
    --------
    >>> import selective_eval as se
    >>> se.plots.effects(se.demo(progress=False), features="x").savefig("effects.png")
    """
    fit, words = assessment_of(evaluation).fitted.assuming(method, rho), _findings(evaluation).words
    return effect_charts.effects(feature_effects(fit, features, words.level), words, ax=ax)


def traces(evaluation: Evaluation, method: str | None = None, *, ax: Ax = None) -> Figure:
    """Plot each chain's draws and ranks. Of a sweep, the run with the highest R-hat is shown.

    There are two panels for each of up to four parameters.

    Examples
    --------
    >>> import selective_eval as se
    >>> se.plots.traces(se.demo(progress=False)).savefig("traces.png")
    """
    fit = assessment_of(evaluation).fitted.imputer(method)
    return diagnostics.traces(fit.require_sampled(), ax=ax)


def priors(evaluation: Evaluation, method: str | None = None, *, ax: Ax = None) -> Figure:
    """Plot the prior against the posterior, in a panel for each of up to six single parameters.

    Examples
    --------
    >>> import selective_eval as se
    >>> se.plots.priors(se.demo(progress=False)).savefig("priors.png")
    """
    return diagnostics.priors(assessment_of(evaluation).fitted.imputer(method), ax=ax)


def predictive(evaluation: Evaluation, method: str | None = None, *, ax: Ax = None) -> Figure:
    """Plot what the model would reproduce against what was observed, along the first policy.

    There are two panels: the decisions, and the outcomes.

    Examples
    --------
    >>> import selective_eval as se
    >>> se.plots.predictive(se.demo(progress=False)).savefig("predictive.png")
    """
    rows, words = predictive_table(assessment_of(evaluation), method), _findings(evaluation).words
    return diagnostics.predictive(diagnostics.worded_predictive(rows, words), words, ax=ax)


def ope_values(result: OpeResult, *, ax: Ax = None) -> Figure:
    """Plot each policy's value and interval, by method.

    Examples
    --------
    >>> import pandas as pd, selective_eval as se
    >>> log = pd.DataFrame({"offer": ["a", "b"] * 20, "paid": range(40)})
    >>> result = se.ope(log, context=(), action="offer", reward="paid", target=lambda rows: "b")
    >>> se.plots.ope_values(result).savefig("values.png")
    """
    return ope_charts.values(ope_findings(result), ax=ax)


def ope_distributions(result: OpeResult, *, ax: Ax = None) -> Figure:
    """Plot the reward's mean embedding and its CDF under each policy, in two panels.

    Examples
    --------
    >>> import pandas as pd, selective_eval as se
    >>> log = pd.DataFrame({"offer": ["a", "b"] * 20, "paid": range(40)})
    >>> result = se.ope(log, context=(), action="offer", reward="paid", target=lambda rows: "b")
    >>> se.plots.ope_distributions(result).savefig("distributions.png")
    """
    return ope_charts.distributions(ope_findings(result), ax=ax)


def ope_witnesses(result: OpeResult, *, ax: Ax = None) -> Figure:
    """Plot where two policies' distributions of the reward differ, in a panel for each pair.

    Examples
    --------
    >>> import pandas as pd, selective_eval as se
    >>> log = pd.DataFrame({"offer": ["a", "b"] * 20, "paid": range(40)})
    >>> result = se.ope(log, context=(), action="offer", reward="paid", target=lambda rows: "b")
    >>> se.plots.ope_witnesses(result).savefig("witnesses.png")
    """
    return ope_charts.witnesses(ope_findings(result), ax=ax)


def ope_outcomes(result: OpeResult, *, ax: Ax = None) -> Figure:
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
    return ope_charts.outcomes(ope_findings(result), ax=ax)


def _findings(evaluation: Evaluation, question: str = "", advised: bool = False) -> Findings:
    found = assessment_of(evaluation)
    return findings_of(
        found, answers=all_answers(found, question) if question else None, advised=advised
    )
