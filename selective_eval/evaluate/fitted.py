"""Everything that sampling produced, before any policy is scored against it."""

from collections.abc import Mapping
from dataclasses import dataclass

from selective_eval.cfbi.fit import Fit
from selective_eval.cfbi.sampling.diagnostics import Diagnostics
from selective_eval.core.arrays import Bools
from selective_eval.core.records import Check
from selective_eval.evaluate.settings import Analysis
from selective_eval.log.decision_log import DecisionLog
from selective_eval.methods.kernel_fit import KernelFit


@dataclass(frozen=True, eq=False)
class Fitted:
    """A log, the settings and the fits.

    Attributes
    ----------
    methods
        Those that run, and ``skipped`` says why the others do not.
    identified
        Whether the log can estimate the hidden correlation. If not, ``sweep`` is ``cfbi-probit``.
    truth
        In a simulation, whether each case would have failed. Only the true curve reads it.
    versions
        Of Python and the libraries that did the sampling.
    """

    log: DecisionLog
    analysis: Analysis
    methods: tuple[str, ...]
    skipped: Mapping[str, str]
    headline: str | None
    identified: bool
    design_checks: tuple[Check, ...]
    fits: Mapping[str, Fit | KernelFit]
    sweep: Fit | None
    truth: Bools | None
    versions: Mapping[str, str]

    @property
    def models(self) -> list[Fit]:
        """The hidden-confounder fits, the sweep included, each once."""
        fits = dict.fromkeys([*self.fits.values(), self.sweep])
        return [fit for fit in fits if isinstance(fit, Fit)]

    @property
    def runs(self) -> dict[str, Diagnostics]:
        """The diagnostics of every run of the sampler."""
        return {run: d for fit in self.models for run, d in fit.diagnostics.items()}
