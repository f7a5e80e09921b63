"""The report of an off-policy evaluation. It reads a result and computes no estimate."""

import numpy as np
import pandas as pd

from selective_eval.core.records import Verdict
from selective_eval.methods.off_policy import OFF_POLICY_METHODS
from selective_eval.report.advice import ope_advice_lines
from selective_eval.report.charts import ope as ope_charts
from selective_eval.report.findings import OpeFindings, rows_of
from selective_eval.report.numbers import chance, decimals_for, number, to_its_width, whole
from selective_eval.report.page import render, with_default_look

_MOST_VERDICTS = 4
_SOURCES = {
    "log": "Log",
    "outcomes": "Second data set",
    "interaction": "Their product",
    "target": "Target sample",
}
_STATISTICS = {
    "mean": "Mean",
    "probability-above": "Probability above {at:g}",
    "quantile": "{percent:g}% quantile",
    "cvar-lowest": "Mean of lowest {percent:g}%",
    "cvar-highest": "Mean of highest {percent:g}%",
}


@with_default_look
def ope_page(result: OpeFindings) -> str:
    """Return the page as HTML."""
    about = result.about
    quantity, reward = about["outcome"] or about["rewards"][0], about["rewards"][0]
    baseline, has_outcome = result.comparisons["baseline"][0], not result.outcome_cdf.empty
    return render(
        "ope.html",
        about=about,
        quantity=quantity,
        reward=reward,
        lead=_lead(result, quantity),
        advice=ope_advice_lines(result.strategies, result.advice, about) if result.advice else [],
        checks=result.checks,
        concerns=[check for check in result.checks if check.status in ("warn", "fail")],
        scope=_scope(result, quantity),
        methods={name: OFF_POLICY_METHODS[name].description for name in result.methods},
        value_chart=ope_charts.values(result, methods=result.methods[:1]),
        methods_chart=ope_charts.values(result) if len(result.methods) > 1 else None,
        distribution_chart=ope_charts.distributions(result),
        witness_chart=ope_charts.witnesses(result),
        outcome_chart=ope_charts.outcomes(result) if has_outcome else None,
        some_hidden=len(result.policies) > ope_charts.MOST_CURVES,
        values=(values := _values(result)),
        leading_values=values[result.values["method"] == result.methods[0]].drop(columns="Method"),
        sources=_sources(result),
        differences=_differences(result),
        by_method=_by_method(result),
        statistics=_statistics(result.statistics),
        outcome_statistics=_statistics(result.outcome_statistics),
        baseline=baseline,
        effects=_statistics(rows_of(result.effects, baseline=baseline)),
        outcome_effects=_statistics(rows_of(result.outcome_effects, baseline=baseline)),
        verdicts=_leading_verdicts(result),
        all_verdicts=_all_verdicts(result),
        sensitivity=_sensitivity(result),
        facts=_facts(about),
    )


def _scope(result: OpeFindings, quantity: str) -> dict[str, str]:
    """What a validator needs before any figure."""
    about, log = result.about, result.about["files"].get("log")
    source = f", from {log['name']}" if isinstance(log, dict) and "name" in log else ""
    same = [x.message for x in result.checks if (x.name, x.status) == ("same-cases", "pass")]
    second = (
        [f"A second data set of {about['outcome_rows']:,} rows links the reward to “{quantity}”."]
        if about["outcome"]
        else []
    )
    way = "lower" if about.get("lower_is_better") else "higher"
    return {
        "Data": " ".join([f"{about['logged_rows']:,} logged cases{source}.", *second, *same]),
        "Value": f"A policy's mean “{quantity}”."
        + f" A {way} mean counts as better." * bool(result.verdicts),
        "Today's decisions": "“(logged)” is the policy that made the log"
        + (f", whose actions are in “{about['action']}”." if about["action"] else "."),
        "Figures": f"Intervals and bands are {100 * result.level:g}%. They assume that the context "
        "holds everything that influenced both the logged action and the reward, which no log can "
        "confirm.",
    }


def _interval(row: pd.Series) -> str:
    if np.isnan(row["value"]):
        return "not available"
    return to_its_width(row["value"], row["lower"], row["upper"])


def _lead(result: OpeFindings, quantity: str) -> str:
    method = result.methods[0]
    rows = result.values.query("method == @method").dropna(subset="value")
    if rows.empty:
        return f"The method {method} could value none of the policies."
    end = "lowest" if result.about.get("lower_is_better") else "highest"
    top = rows.loc[rows["value"].idxmin() if end == "lowest" else rows["value"].idxmax()]
    if len(result.policies) == 1:
        return (
            f"Under the policy “{top['policy']}”, mean {quantity} is {_interval(top)}, by {method}."
        )
    return (
        f"Of your {len(result.policies)} policies, “{top['policy']}” has the {end} estimated "
        f"mean {quantity}: {_interval(top)}, by {method}.{_chance_of_best(top)}"
    )


def _chance_of_best(row: pd.Series) -> str:
    if np.isnan(row["probability_best"]):
        return ""
    best = chance(row["probability_best"])
    return f" Among just those and the logging policy, its chance of being best is {best}."


def _leading_verdicts(result: OpeFindings) -> list[Verdict]:
    """Of many verdicts, only the best policy's opens the page, so that cautions stay in view."""
    verdicts = list(result.verdicts.values())
    if len(verdicts) <= _MOST_VERDICTS:
        return verdicts
    best = min if result.about["lower_is_better"] else max
    compared = [own for own in verdicts if own.difference]
    return [best(compared, key=lambda own: own.difference or ())] if compared else verdicts[:1]


def _all_verdicts(result: OpeFindings) -> pd.DataFrame:
    many = result.verdicts.values() if len(result.verdicts) > _MOST_VERDICTS else ()
    rows = [(own.policy, own.finding.replace("-", " "), own.reason) for own in many]
    return pd.DataFrame(rows, columns=["Policy", "Finding", "Reason"])


def _values(result: OpeFindings) -> pd.DataFrame:
    values = result.values
    table = pd.DataFrame({"Policy": values["policy"], "Method": ope_charts.marked(values)})
    table["Value (interval)"] = values.apply(_interval, axis=1)
    if (chances := values["probability_best"]).notna().any():
        table["Chance of being best"] = chances.map(chance)
    if (sizes := values["effective_sample_size"]).notna().any():
        table["Effective sample size"] = sizes.map(whole, na_action="ignore").fillna("")
    return table


def _sources(result: OpeFindings) -> pd.DataFrame:
    variances = result.difference_variances.set_index(["policy", "baseline"])
    variances = variances.dropna(axis=1, how="all")
    shares = variances.div(variances.sum(axis=1), axis=0).map("{:.0%}".format, na_action="ignore")
    return shares.fillna("").rename(columns=_SOURCES).reset_index(names=["Policy", "Against"])


def _differences(result: OpeFindings) -> pd.DataFrame:
    differences, comparisons = (
        rows_of(result.differences, method=result.methods[0]),
        result.comparisons,
    )
    verdicts = np.where(comparisons["differs"], "differ", "no difference found")
    tails = comparisons["tail_probability"].map(chance)
    return pd.DataFrame(
        {
            "Policy": differences["policy"],
            "Against": differences["baseline"],
            "Difference in value": differences.apply(_interval, axis=1),
            "Probability higher": differences["probability_higher"].map(chance),
            "Reward distributions": [f"{a} ({b})" for a, b in zip(verdicts, tails, strict=True)],
        }
    )


def _by_method(result: OpeFindings) -> pd.DataFrame:
    rows = result.differences
    table = rows[["policy", "baseline"]].set_axis(["Policy", "Against"], axis=1)
    table["Method"] = ope_charts.marked(rows)
    table["Difference in value"] = rows.apply(_interval, axis=1)
    return table.iloc[np.argsort(np.arange(len(rows)) % len(result.comparisons), kind="stable")]


def _statistics(rows: pd.DataFrame) -> pd.DataFrame:
    """Tabulate statistics by policy, with the longer side downwards."""
    if rows.empty:
        return rows
    labels = [
        _STATISTICS[name].format(at=at, percent=100 * at) if name in _STATISTICS else name
        for name, at in zip(rows["statistic"], rows["at"], strict=True)
    ]
    names = rows["policy"].unique()
    cells = rows.apply(_interval, axis=1).to_numpy().reshape(len(names), -1)
    table = pd.DataFrame(cells, index=names, columns=labels[: cells.shape[1]])
    if len(names) < cells.shape[1]:
        return table.T.reset_index(names="", allow_duplicates=True)
    return table.reset_index(names="Policy", allow_duplicates=True)


def _sensitivity(result: OpeFindings) -> pd.DataFrame:
    rows = []
    for policy, own in result.sensitivity.groupby("policy", sort=False):
        digits = decimals_for(own["upper"].iloc[0] - own["lower"].iloc[0])
        # The range with nothing hidden is already under Comparisons.
        ends = own.query("odds_ratio > 1")[["odds_ratio", "lower", "upper"]].to_numpy()
        spans = {f"{ratio:g}": number(np.nan, a, b, decimals=digits) for ratio, a, b in ends}
        rows.append({"Policy": policy, **spans})
    return pd.DataFrame(rows)


def _facts(about: dict) -> dict[str, str]:
    facts = {
        "Logged rows": f"{about['logged_rows']:,}",
        "Inputs": ", ".join(f"{name} ({kind})" for name, kind in about["inputs"].items()),
        "Target cases": ", ".join(f"{n:,.0f}" for n in sorted(set(about["target_cases"].values()))),
    }
    facts |= {role.title(): about[role] for role in ("weight", "cluster") if about.get(role)}
    if about["outcome"]:
        facts["Second data set"] = f"{about['outcome_rows']:,} rows"
    for model, fitted in about["hyperparameters"].items():
        facts[f"Fitted {model}"] = ", ".join(f"{name} {own:.3g}" for name, own in fitted.items())
    given = {name: own for name, own in about["settings"].items() if own not in (None, {})}
    facts["Settings"] = ", ".join(f"{name}={own}" for name, own in given.items())
    for role, source in about["files"].items():
        if isinstance(source, dict) and {"name", "sha256"} <= set(source):
            facts[f"File of the {role}"] = f"{source['name']} (SHA-256 {source['sha256'][:12]})"
    return facts
