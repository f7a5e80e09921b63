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

KIND = "ope"
SAVED, READABLE = "ope.nc", ("report.html", "values.csv", "summary.json")
OUTPUTS = (*READABLE, SAVED)
_TABLES = ("values", "variances", "statistics", "cdf", "embedding", "witness", "comparisons")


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
    ) -> "OpeResult":
        """Build a result from the workflow's parts, in exactly the form that loading gives."""
        groups = {name: frame_to_dataset(table) for name, table in tables.items()}
        groups |= {"moments": moments, "posterior": posterior}
        metadata = {"about": dict(about), "checks": [asdict(check) for check in checks]}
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
    def values(self) -> pd.DataFrame:
        """Each policy's mean outcome, or mean reward if there is no outcome, by method."""
        return self._table("values").query("policy != @LOGGED")

    @property
    def variances(self) -> pd.DataFrame:
        """The variance of each value by source. A source that a method ignores is empty."""
        return self._table("variances").query("policy != @LOGGED")

    @property
    def differences(self) -> pd.DataFrame:
        """`difference` for each compared pair of policies, by the headline method."""
        pairs = self.comparisons[["policy", "baseline"]].itertuples(index=False)
        return pd.DataFrame([self.difference(*pair) for pair in pairs])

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
        method, pair = method or self.methods[0], [policy, baseline]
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
            raise InputError("No Bayesian method ran, so there are no draws. Add 'bayes-cfme'.")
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
        return "\n".join([self._title(), text, *self._concerns()])

    def _repr_html_(self) -> str:
        table = self.values.dropna(axis=1, how="all").to_html(index=False, na_rep="")
        notes = "".join(f"<p>{escape(line)}</p>" for line in self._concerns())
        return f"<p>{escape(self._title())}</p>{table}{notes}"

    def _title(self) -> str:
        quantity = self.about["outcome"] or self.about["rewards"][0]
        return f"Mean {quantity}, with {100 * self.level:g}% intervals"

    def _concerns(self) -> list[str]:
        return [str(check) for check in self.checks if check.status != "pass"]

    def _table(self, name: str) -> pd.DataFrame:
        return dataset_to_frame(self._saved.groups[name])


def write_readable(result: OpeResult, folder: Path) -> None:
    """Write every output but the saved result."""
    write_csv(folder / "values.csv", result.values)
    listed = ("values", "variances", "differences", "statistics", "comparisons")
    tables = {name: getattr(result, name).to_dict("records") for name in listed}
    # Every posterior here is in closed form, so there is no sampler that could fail.
    summary = {"checks": [asdict(check) for check in result.checks], "converged": True}
    write_json(folder / "summary.json", summary | result.about | tables)
    result.report(folder / "report.html")


def _from_format_1(saved: Saved) -> Saved:
    """Format 1 kept each column of a table under its own name."""
    tables = {name: frame_to_dataset(saved.groups[name].to_dataframe()) for name in _TABLES}
    return Saved(KIND, {**saved.groups, **tables}, saved.metadata)
