"""The result of an off-policy evaluation, and its saved form."""

import json
from collections.abc import Iterable, Mapping
from copy import deepcopy
from dataclasses import asdict, dataclass, fields
from html import escape
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import ndtr, ndtri

from selective_eval.core import LOGGED, Check, InputError, arviz_seam, unknown_name
from selective_eval.core.folder import publishing
from selective_eval.core.outputs import to_json, write_csv, write_json, write_text
from selective_eval.core.storage import Saved, dataset_to_frame, frame_to_dataset, write_saved
from selective_eval.ope.verdicts import SENSITIVITY_COLUMNS, OpeVerdict

KIND = "ope"
SAVED, READABLE = "ope.nc", ("report.html", "values.csv", "summary.json")
OUTPUTS = (*READABLE, SAVED)
_TABLES = ("values", "variances", "statistics", "cdf", "embedding", "witness", "comparisons")
# These may be absent from a saved result, and are then empty.
_OPTIONAL_TABLES = {
    "effects": ["policy", "baseline", "statistic", "at", "value", "lower", "upper"],
    "sensitivity": SENSITIVITY_COLUMNS,
}


@dataclass(frozen=True, repr=False, eq=False)
class OpeResult:
    """Policy values, reward distributions and checks. Every table is a fresh copy.

    ``value``, ``lower`` and ``upper`` are an estimate and its equal-tailed interval at `level`.
    The logging policy is named ``"(logged)"``.
    """

    _saved: Saved

    @classmethod
    def assemble(
        cls,
        tables: Mapping[str, pd.DataFrame],
        moments: xr.Dataset,
        posterior: xr.Dataset,
        checks: Iterable[Check],
        about: Mapping[str, Any],
        verdicts: Iterable[OpeVerdict] = (),
    ) -> "OpeResult":
        """Build a result from the workflow's parts, in exactly the form that loading gives."""
        groups = {name: frame_to_dataset(table) for name, table in tables.items()}
        groups |= {"moments": moments, "posterior": posterior}
        metadata = {"about": dict(about), "checks": [asdict(check) for check in checks]}
        metadata["verdicts"] = [asdict(verdict) for verdict in verdicts]
        return cls.from_saved(Saved(KIND, groups, json.loads(to_json(metadata))))

    @classmethod
    def from_saved(cls, saved: Saved) -> "OpeResult":
        """Rebuild a result from what `save` wrote."""
        has_groups = {*_TABLES, "moments", "posterior"} <= set(saved.groups)
        if saved.kind != KIND or not has_groups or not {"about", "checks"} <= set(saved.metadata):
            raise InputError("This is not a whole result of `ope`. Give the ope.nc that it wrote.")
        return cls(_from_format_1(saved) if saved.version == 1 else saved)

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
        return tuple(self._saved.groups["moments"]["policy"].values.tolist()[:-1])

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
            own["policy"]: OpeVerdict(**own | {"difference": tuple(own["difference"])})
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
        """Each policy's mean outcome, or mean reward if there is no outcome, by method."""
        return self._table("values").query("policy != @LOGGED")

    @property
    def variances(self) -> pd.DataFrame:
        """The variance of each value by source. A source that a method ignores is empty."""
        return self._table("variances").query("policy != @LOGGED")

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
        """Return the posterior of one policy's value minus another's, counting shared errors."""
        method, pair = method or self.headline, [policy, baseline]
        if method not in self.methods:
            raise unknown_name("method", method, self.methods)
        for name in pair:
            if name not in (*self.policies, LOGGED):
                raise unknown_name("policy", name, (*self.policies, LOGGED))
        joint = self._saved.groups["moments"].sel(estimator=method, policy=pair, other=pair)
        signs = np.array([1.0, -1.0])
        mean = float(signs @ joint["mean"].values)
        sd = float(np.sqrt(np.maximum(signs @ joint["covariance"].values @ signs, 0.0)))
        reach = ndtri((1 + self.level) / 2) * sd
        identical = sd <= 1e-6 * np.sqrt(joint["covariance"].values.max())
        return pd.Series(
            {
                "policy": policy,
                "baseline": baseline,
                "method": method,
                "value": mean,
                "lower": mean - reach,
                "upper": mean + reach,
                "sd": sd,
                "probability_higher": np.nan if identical else ndtr(mean / sd),
            }
        )

    def to_arviz(self) -> Any:
        """Return joint draws of ``value`` by estimator and policy, for the installed ArviZ."""
        if "value" not in self._saved.groups["posterior"]:
            raise InputError("No Bayesian method ran, so there are no draws. Add 'bayes-dr'.")
        return arviz_seam.to_arviz({"posterior": self._saved.groups["posterior"]})

    def save(self, path: str | Path) -> Path:
        """Write one netCDF file that `selective_eval.load` opens."""
        return write_saved(path, self._saved)

    def report(self, path: str | Path) -> Path:
        """Write the report as one self-contained HTML page."""
        from selective_eval.report.findings import OpeFindings
        from selective_eval.report.ope import ope_page

        parts = {part.name: getattr(self, part.name) for part in fields(OpeFindings)}
        return write_text(path, ope_page(OpeFindings(**parts)))

    def write(self, folder: str | Path) -> Path:
        """Write ``report.html``, ``values.csv``, ``summary.json`` and ``ope.nc``."""
        with publishing(folder, OUTPUTS) as stage:
            self.save(stage / SAVED)
            write_readable(self, stage)
        return Path(folder)

    def __repr__(self) -> str:
        table = self.values[["policy", "method", "value", "lower", "upper"]]
        text = table.to_string(index=False, na_rep="", float_format="{:.5g}".format)
        return "\n".join([self._title(), text, *self._remarks()])

    def _repr_html_(self) -> str:
        table = self.values.dropna(axis=1, how="all").to_html(index=False, na_rep="")
        notes = "".join(f"<p>{escape(line)}</p>" for line in self._remarks())
        return f"<p>{escape(self._title())}</p>{table}{notes}"

    def _title(self) -> str:
        quantity = self.about["outcome"] or self.about["rewards"][0]
        return f"Mean {quantity}, with {100 * self.level:g}% intervals"

    def _remarks(self) -> list[str]:
        concerns = [check for check in self.checks if check.status != "pass"]
        return [str(remark) for remark in (*self.verdicts.values(), *concerns)]

    def _table(self, name: str) -> pd.DataFrame:
        if name not in self._saved.groups:
            return pd.DataFrame(columns=_OPTIONAL_TABLES[name])
        return dataset_to_frame(self._saved.groups[name])


def write_readable(result: OpeResult, folder: Path) -> None:
    """Write every output but the saved result."""
    write_csv(folder / "values.csv", result.values)
    listed = ("values", "variances", "differences", "statistics", "comparisons", *_OPTIONAL_TABLES)
    tables = {name: getattr(result, name).to_dict("records") for name in listed}
    # Every posterior here is in closed form, so there is no sampler that could fail.
    summary = {"checks": [asdict(check) for check in result.checks], "converged": True}
    summary["headline"] = result.headline
    summary["verdicts"] = [asdict(own) for own in result.verdicts.values()]
    write_json(folder / "summary.json", summary | result.about | tables)
    result.report(folder / "report.html")


def _from_format_1(saved: Saved) -> Saved:
    """Format 1 kept each column of a table under its own name."""
    tables = {name: frame_to_dataset(saved.groups[name].to_dataframe()) for name in _TABLES}
    return Saved(KIND, {**saved.groups, **tables}, saved.metadata)
