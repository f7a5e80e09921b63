"""Leave out each range that rests on an assumption that a check has refuted."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from selective_eval.cfbi.sampling.settings import Sampler
from selective_eval.core.records import Check, failed_for
from selective_eval.evaluate.fit import Fitted
from selective_eval.methods.registry import METHODS

# The first spoil every method's allowance for chance. The next flatter even known outcomes, and
# the last spoil only what a model says of the unknown ones.
OF_CHANCE = ("repeated-ids", "few-clusters", "weights")
_FLATTERING = ("leakage", "in-sample")
_OF_MODELS = ("overlap", "score-information", "follow-up", "trial", "range-agreement")


@dataclass(frozen=True)
class Withheld:
    """Why some ranges cannot be given, and whether that holds even where outcomes are known."""

    reason: str
    wholly: bool = False

    @property
    def note(self) -> str:
        """For a table's row."""
        return f"range withheld, as {self.reason}"

    def applied_to(self, table: pd.DataFrame) -> pd.DataFrame:
        """Blank the ranges' ends. A figure that is certain in the log stays so."""
        ends = [name for name in table if name.endswith(("lower", "upper"))]
        is_exact = table["lower"] == table["upper"]
        is_spared = (is_exact | (table.get("unlabelled_share") == 0)) & (not self.wholly)
        blanked = {
            name: table[name].where(is_spared | (is_exact & ("future" not in name)))
            for name in ends
            if not name.startswith(("bound_", "leniency_"))
        }
        return table.assign(**blanked)


def withheld(
    fitted: Fitted, checks: Sequence[Check], name: str, *policies: str, swept: bool = False
) -> Withheld | None:
    """What keeps one method, or the sweep, from giving these policies a range."""
    method, analysis, plan = METHODS[name], fitted.study.analysis, fitted.plan
    relevant = OF_CHANCE + (_FLATTERING + _OF_MODELS) * method.imputes
    unmet = [c for c in checks if c.name in relevant and not c.details.get("allowed_for")]
    if failed := failed_for(unmet, *policies):
        return Withheld(f"{' and '.join(failed)} failed", not set(failed) <= set(_OF_MODELS))
    if plan.is_routed and (method.needs_decider or plan.leaves_unidentified(name)):
        return Withheld("cases did not reach deciders at random")
    # Whoever names such a model, or shortens the chains, has asked for what that gives.
    if plan.leaves_unidentified(name) and name not in analysis.methods:
        return Withheld("this log cannot identify it")
    fit, sampler = fitted.sweep if swept else fitted.fits.get(name), analysis.sampler
    if (
        fit
        and not fit.converged
        and sampler.chains * sampler.draws >= Sampler.chains * Sampler.draws
    ):
        return Withheld("the chains did not converge")
    return None
