"""The result of evaluating policies on a decision log."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import MappingProxyType
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from selective_eval.cfbi.fit import Fit
from selective_eval.core import arviz_seam
from selective_eval.core.messages import InputError, notify, unknown_name
from selective_eval.core.outputs import prepare_folder, write_csv, write_json, write_text
from selective_eval.core.records import Check, Verdict
from selective_eval.evaluate.asked import Questions
from selective_eval.evaluate.fitted import Fitted
from selective_eval.log.decision_log import DecisionLog
from selective_eval.methods.kernel_fit import KernelFit
from selective_eval.policy.policies import Policy

OUTPUTS = ("evaluation.nc", "curve.csv", "summary.json", "answers.csv", "report.html")
IMPUTED = "imputed.csv"


def output_names(imputations: object) -> tuple[str, ...]:
    """The files that an evaluation writes."""
    return (*OUTPUTS, IMPUTED) if imputations else OUTPUTS


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation(Questions):
    """How each policy would have done. Made by :func:`evaluate` or :func:`load`, and immutable.

    :meth:`compare`, :meth:`swaps`, :meth:`cutoffs` and the other questions are answered on demand.
    Each takes ``policy`` (by default, each in turn), ``method`` (by default, the headline) and
    ``sweep=True`` for the answer at each assumed hidden correlation.

    Attributes
    ----------
    checks : tuple of Check
        Every check on the data, the design and the fits.
    """

    checks: tuple[Check, ...]
    _fitted: Fitted
    _policies: tuple[Policy, ...]
    _late: tuple[str, ...]
    _estimates: pd.DataFrame
    _failure_draws: Mapping[str, xr.DataArray]
    _sensitivity: pd.DataFrame
    _verdicts: tuple[Verdict, ...]

    @property
    def log(self) -> DecisionLog:
        """The log that was evaluated."""
        return self._fitted.log

    @property
    def policies(self) -> tuple[str, ...]:
        """The policies' names."""
        return tuple(policy.name for policy in self._policies)

    @property
    def headline(self) -> str | None:
        """The model that the verdict and the report lead with."""
        return self._fitted.headline

    @property
    def fits(self) -> Mapping[str, Fit | KernelFit]:
        """Each imputing model's fit, by method."""
        return MappingProxyType(dict(self._fitted.fits))

    @property
    def converged(self) -> bool:
        """Whether every run of the sampler passed its diagnostics."""
        return all(fit.converged for fit in self._fitted.models)

    @property
    def verdicts(self) -> Mapping[str, Verdict]:
        """Each policy against the deciders in the log, at their acceptance rate."""
        return MappingProxyType({verdict.policy: verdict for verdict in self._verdicts})

    @property
    def curve(self) -> pd.DataFrame:
        """Each method's failure rate and interval, by policy and acceptance rate."""
        return self._estimates_at("grid")

    @property
    def at_incumbent_rate(self) -> pd.DataFrame:
        """The same columns as :attr:`curve`, at the deciders' own acceptance rate."""
        return self._estimates_at("incumbent")

    @property
    def sensitivity(self) -> pd.DataFrame:
        """Each policy at the deciders' acceptance rate, for each assumed hidden correlation."""
        return self._sensitivity.copy()

    @property
    def incumbent(self) -> dict[str, float]:
        """The deciders' own acceptance, failure and bad rates, counting known failures."""
        log = self.log
        accepted = float(np.average(log.accepted, weights=log.weights))
        failed = float(np.average(log.accepted & log.failed, weights=log.weights))
        return {"acceptance_rate": accepted, "failure_rate": failed, "bad_rate": failed / accepted}

    @property
    def deciders(self) -> pd.DataFrame:
        """Each decider's caseload, and raw acceptance and failure rates over it."""
        log = self.log
        total, accepted, failed = (
            np.bincount(log.decider, log.weights * counted)
            for counted in (1, log.accepted, log.accepted & log.failed)
        )
        rates = {"acceptance_rate": accepted / total, "failure_rate": failed / total}
        return pd.DataFrame({"decider": log.deciders, "cases": np.bincount(log.decider), **rates})

    @property
    def posterior(self) -> xr.Dataset:
        """The headline model's parameters, with ``failure_rate`` and ``bad_rate``."""
        method = self._imputer(None).method
        fit = self._fitted.fits[method]
        parameters = fit.posterior if isinstance(fit, Fit) else xr.Dataset()
        return parameters.assign(self._rates(method)).copy(deep=True)

    def to_arviz(
        self,
        method: str | None = None,
        *,
        log_likelihood: bool = False,
        posterior_predictive: bool = False,
        prior_predictive: bool = False,
        thin: int = 1,
    ) -> Any:
        """Give one model's draws, the headline's by default, as the installed ArviZ takes them.

        The posterior holds the parameters, and ``failure_rate`` and ``bad_rate`` by ``policy``
        and ``acceptance_rate``. :meth:`Fit.to_arviz` describes the optional groups.
        """
        fit, extras = (
            self._imputer(method),
            (log_likelihood, posterior_predictive, prior_predictive),
        )
        if isinstance(fit, Fit):
            groups = fit._thinned(thin)._groups(*extras)
        elif any(extras):
            raise InputError(
                "The kernel method has no likelihood of decisions. Choose a cfbi model."
            )
        else:
            groups = {"posterior": xr.Dataset()}
        rates = self._rates(fit.method).isel(draw=slice(None, None, thin))
        return arviz_seam.to_arviz(groups | {"posterior": groups["posterior"].assign(rates)})

    def with_scores(
        self, scores: Any = None, *, rules: Any = None, higher_is_safer: Sequence[str] = ()
    ) -> "Evaluation":
        """Evaluate further policies without sampling again. They are given as to :func:`evaluate`.

        A policy that knows something the fit did not fails the ``score-information`` check.
        """
        from selective_eval.evaluate.assess import assess_further

        return assess_further(self, scores, rules, higher_is_safer)

    def summary(self) -> dict[str, Any]:
        """Give the contents of ``summary.json``."""
        from selective_eval.evaluate.summary import summary_of

        return summary_of(self)

    def save(self, path: str | Path) -> Path:
        """Write one netCDF file, which :func:`load` opens."""
        from selective_eval.evaluate.saved import save_evaluation

        return save_evaluation(self, path)

    def report(self, path: str | Path) -> Path:
        """Write the self-contained HTML report."""
        from selective_eval.report.evaluation import evaluation_page

        return write_text(path, evaluation_page(self))

    def write(self, folder: str | Path) -> Path:
        """Write ``evaluation.nc``, ``curve.csv``, ``summary.json``, ``answers.csv`` and the report.

        If imputations were asked for, ``imputed.csv`` holds them.
        """
        folder = prepare_folder(folder, output_names(self._fitted.analysis.imputations))
        # The fit goes first, so that nothing that fails afterwards can cost it.
        self.save(folder / "evaluation.nc")
        self._write_readable(folder)
        return folder

    def __repr__(self) -> str:
        from selective_eval.report.text import evaluation_text

        return evaluation_text(self)

    def _write_readable(self, folder: Path) -> None:
        write_csv(folder / "curve.csv", self.curve)
        write_json(folder / "summary.json", self.summary())
        write_csv(folder / "answers.csv", self._answers)
        self.report(folder / "report.html")
        if imputations := self._fitted.analysis.imputations:
            cases = self.impute(imputations)
            keyed = cases if self.log.roles.id else cases.reset_index(allow_duplicates=True)
            write_csv(folder / IMPUTED, keyed)
        elif (folder / IMPUTED).exists():
            notify(f"{folder / IMPUTED} is from an earlier run. Renew it with --imputations.")

    def _estimates_at(self, place: str) -> pd.DataFrame:
        rows = self._estimates[self._estimates["at"] == place]
        return rows.drop(columns="at").reset_index(drop=True)

    def _imputer(self, method: str | None) -> Fit | KernelFit:
        fits = self._fitted.fits
        if not fits:
            raise InputError("No model ran, so there are no draws. Add the method 'cfbi-probit'.")
        if method is not None and method not in fits:
            raise unknown_name("fitted model", method, fits)
        return fits[method or str(self.headline)]

    def _rates(self, method: str) -> xr.Dataset:
        failures = self._failure_draws[method]
        bad = failures / failures["acceptance_rate"]
        return xr.Dataset({"failure_rate": failures, "bad_rate": bad})
