"""A first evaluation, on a simulated log whose truth is known."""

from selective_eval.evaluate.result import Evaluation
from selective_eval.evaluate.run import evaluate
from selective_eval.simulate.paper import simulate_log


def demo(*, seed: int = 0, progress: bool = True) -> Evaluation:
    """Evaluate a score on 2,500 simulated cases before 25 deciders, beside the true curve."""
    return evaluate(
        simulate_log(cases=2_500, deciders=25, kind="probabilistic", seed=seed),
        decision="accepted",
        outcome="failed",
        decider="decider",
        features=["x"],
        scores="score",
        truth="true_failed",
        seed=seed,
        progress=progress,
    )
