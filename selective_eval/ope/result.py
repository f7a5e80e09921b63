"""The result of an off-policy evaluation, and its saved form."""

import json
from collections.abc import Iterable, Mapping
from copy import deepcopy
from dataclasses import asdict, dataclass, field, fields, replace
from functools import cached_property
from html import escape
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from selective_eval.core import LOGGED, Check, InputError, arviz_seam, unknown_name
from selective_eval.core.folder import publishing
from selective_eval.core.outputs import to_json, user_path, write_csv, write_json, write_text
from selective_eval.core.storage import Saved, dataset_to_frame, frame_to_dataset, write_saved
from selective_eval.methods.off_policy import OFF_POLICY_METHODS
from selective_eval.ope.differences import Differences
from selective_eval.ope.recommendation import GivenPolicy, OpeRecommendation
from selective_eval.ope.roster import Roster
from selective_eval.ope.verdicts import SENSITIVITY_COLUMNS, OpeVerdict
from selective_eval.report.advice import ope_advice_lines
from selective_eval.report.findings import OpeFindings
from selective_eval.report.numbers import to_its_width
from selective_eval.report.words import wrapped

KIND = "ope"
SAVED, READABLE = "ope.nc", ("report.html", "values.csv", "summary.json")
OUTPUTS = (*READABLE, SAVED)
_TABLES = ("values", "variances", "statistics", "cdf", "embedding", "witness", "comparisons")
_ENDS = ("value", "lower", "upper")
# These may be absent from a saved result, and are then empty.
_OPTIONAL_TABLES = {
    "effects": ["policy", "baseline", "statistic", "at", *_ENDS],
    "difference_variances": ["policy", "baseline", "log", "outcomes", "interaction", "target"],
    "outcome_statistics": ["policy", "statistic", "at", *_ENDS],
    "outcome_effects": ["policy", "baseline", "statistic", "at", *_ENDS],
    "outcome_cdf": ["policy", "outcome", *_ENDS],
    "sensitivity": SENSITIVITY_COLUMNS,
    "strategies": ["strategy", "policy", "gain", "gain_lower", "gain_upper", "probability_best"],
}


@dataclass(frozen=True, repr=False, eq=False)
class OpeResult:
    """Policy values, reward distributions and checks. Every table is a fresh copy.

    ``value``, ``lower`` and ``upper`` are an estimate and its equal-tailed interval at `level`.
    The logging policy is named ``"(logged)"``.
    """

    _saved: Saved
    _given: Mapping[str, GivenPolicy] = field(default_factory=dict)

    @classmethod
    def assemble(
        cls,
        tables: Mapping[str, pd.DataFrame],
        moments: xr.Dataset,
        posterior: xr.Dataset,
        checks: Iterable[Check],
        about: Mapping[str, Any],
        verdicts: Iterable[OpeVerdict] = (),
        advice: Mapping[str, Any] | None = None,
    ) -> "OpeResult":
        """Build a result from the workflow's parts, in exactly the form that loading gives."""
        groups = {name: frame_to_dataset(table) for name, table in tables.items()}
        groups |= {"moments": moments, "posterior": posterior}
        metadata: dict[str, Any] = {
            "about": dict(about),
            "checks": [asdict(check) for check in checks],
        }
        metadata["verdicts"] = [asdict(verdict) for verdict in verdicts]
        metadata["advice"] = advice
        return cls.from_saved(Saved(KIND, groups, json.loads(to_json(metadata))))

    @classmethod
    def from_saved(cls, saved: Saved) -> "OpeResult":
        """Rebuild a result from what `save` wrote."""
        has_groups = {*_TABLES, "moments", "posterior"} <= set(saved.groups)
        if saved.kind != KIND or not has_groups or not {"about", "checks"} <= set(saved.metadata):
            raise InputError("This is not a whole result of `ope`. Give the ope.nc that it wrote.")
        saved = _from_format_1(saved) if saved.version == 1 else saved
        return cls(_from_format_5(saved) if saved.version <= 5 else saved)

    @property
    def about(self) -> dict[str, Any]:
        """The columns, row counts, settings, fitted hyperparameters and notices."""
        return deepcopy(self._saved.metadata["about"])

    @property
    def level(self) -> float:
        """The probability of every interval and band."""
        return self._saved.metadata["about"]["level"]

    @property
    def checks(self) -> tuple[Check, ...]:
        """What was checked, and what was found."""
        return tuple(Check(**check) for check in deepcopy(self._saved.metadata["checks"]))

    @property
    def policies(self) -> tuple[str, ...]:
        """The target policies' names."""
        return self._roster.policies

    @property
    def methods(self) -> tuple[str, ...]:
        """The methods that ran. The first is the headline."""
        return tuple(self._saved.groups["moments"]["estimator"].values.tolist())

    @property
    def headline(self) -> str:
        """The method that the report leads with."""
        return self.methods[0]

    @property
    def verdicts(self) -> dict[str, OpeVerdict]:
        """Each policy against the baseline, if ``bayes-dr`` ran."""
        return {
            own["policy"]: OpeVerdict(
                **own | {"difference": own["difference"] and tuple(own["difference"])}
            )
            for own in self._saved.metadata.get("verdicts", ())
        }

    @property
    def sensitivity(self) -> pd.DataFrame:
        """Each verdict's difference, if something hidden changed an action's odds by a ratio.

        ``lowest`` and ``highest`` bound the estimate, and ``lower`` and ``upper`` add chance.
        """
        return self._table("sensitivity")

    @property
    def values(self) -> pd.DataFrame:
        """Each policy's mean outcome, or mean reward if there is no outcome, by method.

        ``probability_best`` is among the policies on the same cases, the logging one included.
        ``leaves_out`` names what a method ignores.
        """
        table = self._own_rows("values")
        return table.assign(leaves_out=table["method"].map(self._omissions))

    @property
    def variances(self) -> pd.DataFrame:
        """The variance of each value by source. A source that a method ignores is empty."""
        return self._own_rows("variances")

    @property
    def difference_variances(self) -> pd.DataFrame:
        """The same for the headline's differences. More data helps where the share is largest."""
        return self._table("difference_variances")

    @property
    def differences(self) -> pd.DataFrame:
        """`difference` for each method, the headline first, and each compared pair of policies."""
        pairs = self.comparisons[["policy", "baseline"]].to_numpy()
        return pd.DataFrame([self.difference(a, b, own) for own in self.methods for a, b in pairs])

    @property
    def effects(self) -> pd.DataFrame:
        """Each compared pair's difference in each of the `statistics`, quantiles included."""
        return self._table("effects")

    @property
    def statistics(self) -> pd.DataFrame:
        """The reward's mean, tail probabilities, quantiles and CVaR under each policy."""
        return self._table("statistics")

    @property
    def cdf(self) -> pd.DataFrame:
        """The reward's CDF under each policy, with a pointwise band."""
        return self._table("cdf")

    @property
    def outcome_statistics(self) -> pd.DataFrame:
        """The ultimate outcome's mean, quantiles and CVaR under each policy, if there is one."""
        return self._table("outcome_statistics")

    @property
    def outcome_effects(self) -> pd.DataFrame:
        """Each compared pair's difference in each of the `outcome_statistics`."""
        return self._table("outcome_effects")

    @property
    def outcome_cdf(self) -> pd.DataFrame:
        """The ultimate outcome's CDF under each policy, with a pointwise band."""
        return self._table("outcome_cdf")

    @property
    def embedding(self) -> pd.DataFrame:
        """Each policy's counterfactual mean embedding, with a pointwise band."""
        return self._table("embedding")

    @property
    def witness(self) -> pd.DataFrame:
        """Each compared pair's difference of embeddings, with a simultaneous band."""
        return self._table("witness")

    @property
    def comparisons(self) -> pd.DataFrame:
        """Whether each pair's reward distributions differ: zero leaves the witness's band."""
        return self._table("comparisons")

    def difference(
        self, policy: str, baseline: str = LOGGED, method: str | None = None
    ) -> pd.Series:
        """Return the posterior of one policy's value minus another's, on the same cases.

        If two policies were given only on different cases, ``same_cases`` is False.
        ``joint_lower`` and ``joint_upper`` allow for the number of policies, as the verdicts do.
        """
        method, about = method or self.headline, self._saved.metadata["about"]
        if method not in self.methods:
            raise unknown_name("method", method, self.methods)
        for name in (policy, baseline):
            if name not in self._roster.entries:
                raise unknown_name("policy", name, self._roster.names)
        alike = self._roster.alike(policy, baseline)
        pair = alike or (policy, baseline)
        figures = self._differences.of(method, pair).summary(self.level, about["joint_level"])
        names = {"policy": policy, "baseline": baseline, "method": method}
        notes = {"same_cases": bool(alike), "leaves_out": self._omissions.get(method, np.nan)}
        return pd.Series(names | figures | notes)

    def recommend(self) -> OpeRecommendation:
        """Choose among the given policies and a tree of depth 2, and say what that will gain.

        The choice is cautious, and its gain comes from cases that had no part in it.
        """
        if not (advice := self._advice):
            raise InputError(
                "A recommendation needs bayes-dr as the headline, and this result has none. Run "
                "ope again, without --method or with bayes-dr first."
            )
        return OpeRecommendation(self._strategies, advice, self.about, self._given)

    def to_arviz(self) -> Any:
        """Return joint draws of ``value`` by estimator and policy, for the installed ArviZ."""
        posterior = self._saved.groups["posterior"]
        if "value" not in posterior:
            raise InputError("No Bayesian method ran, so there are no draws. Add 'bayes-dr'.")
        omitted = [self._omissions.get(name, "") for name in posterior["estimator"].values]
        posterior = posterior.isel(draw=slice(self._saved.metadata["about"]["draws"]))
        if any(omitted):
            posterior = posterior.assign_coords(leaves_out=("estimator", omitted))
        return arviz_seam.to_arviz({"posterior": posterior})

    def save(self, path: str | Path) -> Path:
        """Write one netCDF file that `selective_eval.load` opens."""
        return write_saved(path, self._saved)

    def report(self, path: str | Path) -> Path:
        """Write the report as one self-contained HTML page."""
        from selective_eval.report.ope import ope_page

        return write_text(path, ope_page(ope_findings(self)))

    def write(self, folder: str | Path) -> Path:
        """Write ``report.html``, ``values.csv``, ``summary.json`` and ``ope.nc``."""
        with publishing(folder, OUTPUTS) as stage:
            self.save(stage / SAVED)
            write_readable(self, stage)
        return user_path(folder)

    def __reduce__(self) -> tuple[type, tuple[Saved]]:
        """The user's own functions may not survive pickling, and are left out as in saving."""
        return OpeResult, (self._saved,)

    def __repr__(self) -> str:
        values = [f"  {policy}: {text}" for policy, text in self._headline_values().items()]
        return "\n".join(map(wrapped, [self._title(), *values, "", *self._remarks()]))

    def _repr_html_(self) -> str:
        table = self._headline_values().to_frame("value").to_html()
        notes = "".join(f"<p>{escape(line)}</p>" for line in self._remarks() if line)
        return f"<p>{escape(self._title())}</p>{table}{notes}"

    def _title(self) -> str:
        quantity = self.about["outcome"] or self.about["rewards"][0]
        omitted = self._omissions.get(self.headline)
        caveat = f", which leaves out {omitted}" if omitted else ""
        return f"Mean {quantity} with {100 * self.level:g}% intervals, by {self.headline}{caveat}:"

    def _headline_values(self) -> pd.Series:
        """Each policy's value in words. The other methods are in `values` and the report."""
        table = self.values[self.values["method"] == self.headline].set_index("policy")
        return table[list(_ENDS)].apply(lambda ends: to_its_width(*ends), axis=1).rename_axis(None)

    def _remarks(self) -> list[str]:
        concerns = [check for check in self.checks if check.status != "pass"]
        advised = (
            ope_advice_lines(self._strategies, self._advice, self.about) if self._advice else []
        )
        remarks = [*self.verdicts.values(), *concerns, *[""] * bool(advised), *advised]
        return list(map(str, remarks))

    @property
    def _advice(self) -> dict[str, Any] | None:
        return self._saved.metadata.get("advice")

    @property
    def _strategies(self) -> pd.DataFrame:
        return self._table("strategies")

    @cached_property
    def _roster(self) -> Roster:
        return Roster({name: own for name, *own in self._saved.metadata["about"]["valued_on"]})

    @cached_property
    def _differences(self) -> Differences:
        groups, edges = self._saved.groups, self._saved.metadata["about"]["range"]
        return Differences(groups["moments"], groups["posterior"], edges != [None, None])

    @cached_property
    def _omissions(self) -> dict[str, str]:
        about, found = self._saved.metadata["about"], {}
        for method in (OFF_POLICY_METHODS[name] for name in self.methods if about["outcome"]):
            parts = [method.leaves_out] if method.leaves_out else []
            if about["link_context"] and not method.reads_context:
                parts.append("the context's own effect")
            if parts:
                found[method.name] = " and ".join(parts)
        return found

    def _own_rows(self, name: str) -> pd.DataFrame:
        table = self._table(name)
        return table[table["policy"].isin(self.policies)]

    def _table(self, name: str) -> pd.DataFrame:
        if name not in self._saved.groups:
            return pd.DataFrame(columns=_OPTIONAL_TABLES[name])
        return dataset_to_frame(self._saved.groups[name])


def ope_findings(result: OpeResult) -> OpeFindings:
    """Gather what the report and its charts show."""
    if not isinstance(result, OpeResult):
        raise InputError(f"Give the result of `ope`, not a {type(result).__name__}.")
    names = [part.name for part in fields(OpeFindings)]
    return OpeFindings(*(getattr(result, x if hasattr(OpeResult, x) else f"_{x}") for x in names))


def write_readable(result: OpeResult, folder: Path) -> None:
    """Write every output but the saved result."""
    write_csv(folder / "values.csv", result.values)
    listed = ("values", "variances", "differences", "statistics", "comparisons", *_OPTIONAL_TABLES)
    found = ope_findings(result)
    tables = {
        name: getattr(found, name).to_dict("records") for name in listed if name != "outcome_cdf"
    }
    # Every posterior here is in closed form, so there is no sampler that could fail.
    summary = {"checks": [asdict(check) for check in result.checks], "converged": True}
    summary["headline"], summary["recommendation"] = result.headline, found.advice
    summary["verdicts"] = [asdict(own) for own in result.verdicts.values()]
    write_json(folder / "summary.json", summary | result.about | tables)
    result.report(folder / "report.html")


def _from_format_1(saved: Saved) -> Saved:
    """Format 1 kept each column of a table under its own name."""
    tables = {name: frame_to_dataset(saved.groups[name].to_dataframe()) for name in _TABLES}
    return replace(saved, groups={**saved.groups, **tables})


def _from_format_5(saved: Saved) -> Saved:
    """Up to format 5, values were normal, and each was set against the log as it stood."""
    about, names = saved.metadata["about"], saved.groups["moments"]["policy"].values.tolist()
    added = {
        "range": [None, None],
        "joint_level": about["level"],
        "draws": None,
        "link_context": [],
    }
    added["valued_on"] = [[name, name, 0] for name in names]
    values = dataset_to_frame(saved.groups["values"]).assign(probability_best=np.nan)
    groups = {**saved.groups, "values": frame_to_dataset(values)}
    return Saved(KIND, groups, {**saved.metadata, "about": about | added})
