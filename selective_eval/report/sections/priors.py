"""Each prior beside its posterior, so that a reader sees which assumptions the data moved."""

from collections.abc import Iterator, Mapping

import numpy as np
import xarray as xr

from selective_eval.cfbi.model import stacked
from selective_eval.cfbi.priors import Prior, scipy_distribution
from selective_eval.core import Floats
from selective_eval.report.charts import diagnostics as charts
from selective_eval.report.findings import Findings
from selective_eval.report.numbers import number
from selective_eval.report.page import Block, aside, chart, heading, table, text

_MEANINGS = {
    "extrapolation": "The booked cases' regression, and what is added to the log-odds of the cases "
    "that a rule declines.",
    "ageing": "When cases fail or close, in log-odds for each span of age.",
    "missing": "What is added to the log-odds of accepted cases with no outcome and no age.",
    "proxy": "How the proxy errs, who has one, and how far it corrects the refused cases.",
    "losses": "The share of its exposure that a failure loses.",
}
# The posterior's range over the prior's, or its shift over the prior's range.
_MUCH_NARROWER, _HARDLY_NARROWER, _HARDLY_SHIFTED = 0.5, 0.85, 0.1


def priors(findings: Findings) -> Iterator[Block]:
    """The headline's hidden signal, and then each other stage."""
    fit, level = findings.fits[str(findings.model)], findings.words.level
    posterior = fit.posterior
    if fit.sampled and (stated := charts.scalars_with_priors(fit.sampled)):
        yield heading("The hidden signal")
        caption = "Prior against posterior. Where they coincide, the data said little."
        yield chart(charts.priors(fit), caption)
        yield _side_by_side(stated, posterior, level)
    for name in fit.stages.in_use:
        own = {key: prior for key, prior in fit.stage_priors.items() if key.startswith(name)}
        yield from (heading(name.capitalize()), text(_MEANINGS[name]))
        yield _side_by_side(own, posterior, level)
    yield aside(
        "A parameter that is set by its prior is an assumption, which this log cannot test. The "
        "audit trail lists every prior, and a spec's [priors] table replaces any."
    )


def _side_by_side(stated: Mapping[str, Prior], posterior: xr.Dataset, level: float) -> Block:
    tails, name = np.array([1, 1 - level, 1 + level]) / 2, f"median ({100 * level:g}% range)"
    before = [scipy_distribution(prior).ppf(tails) for prior in stated.values()]
    after = [np.quantile(stacked(posterior, name), tails, axis=0) for name in stated]
    return table(
        {
            "Parameter": stated,
            "Set by": map(_set_by, before, after),
            f"Prior {name}": [number(*row, decimals=2) for row in before],
            f"Posterior {name}": map(_worded, after),
        },
        labels=2,
    )


def _set_by(prior: Floats, posterior: Floats) -> str:
    """Of a parameter with several terms, the typical one."""
    width = prior[2] - prior[1]
    spread, shift = (
        np.median([posterior[2] - posterior[1], abs(posterior[0] - prior[0])], axis=1) / width
    )
    if spread < _MUCH_NARROWER:
        return "the data"
    return "its prior" if spread > _HARDLY_NARROWER and shift < _HARDLY_SHIFTED else "both"


def _worded(quantiles: Floats) -> str:
    medians = quantiles[0]
    if len(medians) == 1:
        return number(*quantiles[:, 0], decimals=2)
    return (
        f"{len(medians):,} terms, from {number(np.nan, medians.min(), medians.max(), decimals=2)}"
    )
