"""Every chart of the report, as a function of an :class:`Evaluation`.

Each returns a matplotlib figure, which a notebook shows and ``savefig`` saves. None touches
pyplot's global state. Where a chart shows one policy, ``policy`` is by default the first.
"""

from selective_eval.report.charts.answers import calibration, caseloads, fairness, profit, swaps
from selective_eval.report.charts.curves import curve, ladder, sensitivity
from selective_eval.report.charts.diagnostics import predictive, priors, traces

__all__ = [
    "calibration",
    "caseloads",
    "curve",
    "fairness",
    "ladder",
    "predictive",
    "priors",
    "profit",
    "sensitivity",
    "swaps",
    "traces",
]
