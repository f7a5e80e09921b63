"""Evaluate a decision policy when outcomes were recorded only for accepted cases.

Each name is imported on first use, so that ``import selective_eval`` is instant.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from selective_eval.cfbi.fit import Fit
    from selective_eval.cfbi.priors import default_priors
    from selective_eval.errors import InputError
    from selective_eval.log import DecisionLog
    from selective_eval.results.check import Check
    from selective_eval.results.evaluation import Evaluation
    from selective_eval.results.loading import load
    from selective_eval.results.ope import OpeResult
    from selective_eval.results.segments import Segments
    from selective_eval.simulate import deal, simulate_log
    from selective_eval.tables import ReadOptions, read_stacked, read_table
    from selective_eval.workflows.backtest import backtest
    from selective_eval.workflows.check import check
    from selective_eval.workflows.demo import demo
    from selective_eval.workflows.evaluate import evaluate
    from selective_eval.workflows.ope import ope
    from selective_eval.workflows.segments import evaluate_segments
    from selective_eval.workflows.spec import evaluate_spec

__all__ = [
    "Check",
    "DecisionLog",
    "Evaluation",
    "Fit",
    "InputError",
    "OpeResult",
    "ReadOptions",
    "Segments",
    "backtest",
    "check",
    "deal",
    "default_priors",
    "demo",
    "evaluate",
    "evaluate_segments",
    "evaluate_spec",
    "load",
    "ope",
    "read_stacked",
    "read_table",
    "simulate_log",
]
_HOMES = {
    "Check": "results.check",
    "DecisionLog": "log",
    "Evaluation": "results.evaluation",
    "Fit": "cfbi.fit",
    "InputError": "errors",
    "OpeResult": "results.ope",
    "ReadOptions": "tables",
    "Segments": "results.segments",
    "backtest": "workflows.backtest",
    "check": "workflows.check",
    "deal": "simulate",
    "default_priors": "cfbi.priors",
    "demo": "workflows.demo",
    "evaluate": "workflows.evaluate",
    "evaluate_segments": "workflows.segments",
    "evaluate_spec": "workflows.spec",
    "load": "results.loading",
    "ope": "workflows.ope",
    "read_stacked": "tables",
    "read_table": "tables",
    "simulate_log": "simulate",
}


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("selective-eval")
    if name == "plots":
        return import_module(f"{__name__}.plots")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
