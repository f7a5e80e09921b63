"""``result`` as an ordinary observed variable of PyMC, under a fused likelihood.

A fused likelihood is one of ``cfbi/likelihoods``: a compiled pass for both value and gradient.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.gradient import DisconnectedType
from pytensor.graph import Apply, Constant, Op
from pytensor.graph.rewriting.basic import node_rewriter
from pytensor.tensor.math import Sum
from pytensor.tensor.rewriting.basic import register_canonicalize

from selective_eval.cfbi import observed
from selective_eval.cfbi.data import runs_of
from selective_eval.cfbi.model import EQUATIONS, Draw, Model, Rng, Tensor
from selective_eval.cfbi.sampling.op import LogLikelihood
from selective_eval.core import Floats, InputError, Ints
from selective_eval.log.clusters import signal_weights
from selective_eval.log.decision_log import DecisionLog
from selective_eval.log.derived import design_of_all
from selective_eval.log.known import KnownOutcomes


@dataclass(frozen=True, eq=False)
class Fused:
    """One model on one log. Its five parameter vectors come packed end to end."""

    model: Model
    log: DecisionLog
    known: KnownOutcomes

    def observe(self, built: pm.Model) -> None:
        """Add ``result`` to a model that holds the parameters."""
        design = design_of_all(self.log, splines=self.model.splines)
        used = {"refusal_slope": design.in_decision, "failure_slope": design.in_outcome}
        names = (name for name in (*EQUATIONS, *self.model.shape) if name in built.named_vars)
        packed = pt.concatenate([(built[name] * used.get(name, 1)).ravel() for name in names])
        weights = signal_weights(self.log) * self.log.passed
        result = pm.CustomDist(
            "result",
            packed,
            logp=self._logp,
            random=self._random,
            signature="(p)->()",
            dtype="int64",
            observed=observed.observed_results(self.log),
            dims="case",
        )
        if not np.allclose(weights, self.log.passed):
            rest = _ByCase(self, weights - self.log.passed)(packed, result)
            pm.Potential("result_weights", rest.sum())

    def split(self, packed: Any) -> list[Any]:
        """Undo the packing, of an array or a tensor."""
        terms = len(design_of_all(self.log, splines=self.model.splines).names)
        ends = [0, *np.cumsum([len(self.log.deciders), terms, 1, terms]).tolist(), None]
        return [packed[start:end] for start, end in pairwise(ends)]

    def draw(self, packed: Floats) -> Draw:
        """The equations for every case."""
        intercepts, refusal, level, failure, shape = self.split(np.array(packed))
        log = self.log
        a, b = design_of_all(log, splines=self.model.splines).times(np.array([refusal, failure]))
        return Draw(
            self.model, a + intercepts[log.decider], b + level, np.array(log.decider), shape
        )

    def states(self, results: Ints) -> tuple[Ints, Ints, Floats]:
        """The signs of each decision and outcome, and the outcome's weight.

        A result that is the log's own keeps what it cannot show: a trial's outcome, or an age.
        """
        own = observed.observed_results(self.log)
        if results.shape != own.shape or not np.isin(results, range(4)).all():
            raise InputError(f"Give result one of 0, 1, 2 and 3 for each of {len(own):,} cases.")
        is_own = results == own
        has_outcome = np.isin(results, (observed.ACCEPTED_FINE, observed.ACCEPTED_FAILED))
        failed = np.where(is_own, self.known.failed, results == observed.ACCEPTED_FAILED)
        share = np.where(is_own, self.known.share, has_outcome)
        return np.where(results == observed.REFUSED, 1, -1), np.where(failed, 1, -1), share

    def total(self, packed: Tensor, results: Ints, weights: Floats) -> list[Tensor]:
        """The weighted log-likelihood and its gradients, as the compiled operation gives them."""
        cases = self.arranged(results, weights)
        return LogLikelihood(self.model.likelihood)(*self.split(packed), *cases)

    def arranged(self, results: Ints, weights: Floats) -> tuple[np.ndarray, ...]:
        """The cases in runs of one state. One with a fraction of an outcome is there twice."""
        refused, failed, share = self.states(results)
        parts = weights * np.array([1 - share, share])
        has_outcome, rows = np.nonzero(parts)
        order = np.argsort(3 * refused[rows] + has_outcome * failed[rows], kind="stable")
        has_outcome, rows = has_outcome[order], rows[order]
        design = design_of_all(self.log, splines=self.model.splines).take(rows)
        runs = runs_of(refused[rows], has_outcome * failed[rows])
        numbers = design.numbers.astype(np.float32)
        return numbers, design.levels, self.log.decider[rows], parts[has_outcome, rows], runs

    def _logp(self, results: Tensor, packed: Tensor) -> Tensor:
        return _ByCase(self, self.log.passed.astype(float))(packed.ravel(), results)

    def _random(self, packed: Floats, rng: Rng, size: Any = None) -> np.ndarray:
        """A case that a rule declines is outside the model, and stays as it was."""
        log, draw = self.log, self.draw(packed.ravel())
        chances = np.exp(draw.log_chance(1, 0)), draw.failure_given(-1)
        drawn = observed.replicate(log, self.known, *chances, rng)
        return np.where(log.passed, drawn, observed.observed_results(log))


class _ByCase(Op):
    """From the parameters and the results, to each case's weighted log-likelihood."""

    def __init__(self, fused: Fused, weights: Floats) -> None:
        self.fused, self.weights = fused, weights

    def make_node(self, packed: Tensor, results: Tensor) -> Apply:
        inputs = [packed, pt.as_tensor(results)]
        return Apply(self, inputs, [pt.dvector(shape=(len(self.weights),))])

    def perform(self, node: Apply, inputs: Sequence[Any], outputs: list[list[Any]]) -> None:
        draw, (refused, failed, share) = self.fused.draw(inputs[0]), self.fused.states(inputs[1])
        terms = share * draw.log_chance(refused, failed) + (1 - share) * draw.log_chance(refused, 0)
        outputs[0][0] = self.weights * terms

    def infer_shape(self, *arguments: Any) -> list[Any]:
        return [(len(self.weights),)]

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[True], [False]]

    def pullback(self, inputs: list[Any], outputs: list[Any], cotangents: list[Any]) -> list[Any]:
        return [_Gradient(self.fused)(*inputs, cotangents[0] * self.weights), DisconnectedType()()]

    if not hasattr(Op, "pullback"):  # PyTensor 2, which PyMC 5 uses
        L_op = pullback


class _Gradient(Op):
    """The gradient under any weights. It sorts the cases at every call, so samplers avoid it."""

    def __init__(self, fused: Fused) -> None:
        self.fused = fused

    def make_node(self, *inputs: Tensor) -> Apply:
        return Apply(self, list(inputs), [inputs[0].type()])

    def perform(self, node: Apply, inputs: Sequence[Any], outputs: list[list[Any]]) -> None:
        fused, total = self.fused, LogLikelihood(self.fused.model.likelihood).total()
        _, *gradients = total(tuple(fused.split(np.array(inputs[0]))), fused.arranged(*inputs[1:]))
        outputs[0][0] = np.concatenate(gradients)


@register_canonicalize
@node_rewriter([Sum])
def _sum_is_the_total(graph: Any, node: Apply) -> list[Any] | None:
    """A sampler wants only the sum over fixed results, which one compiled pass gives."""
    terms = node.inputs[0].owner
    if not (terms and isinstance(terms.op, _ByCase) and node.outputs[0].ndim == 0):
        return None
    packed, results = terms.inputs
    if not isinstance(results, Constant):
        return None
    return terms.op.fused.total(packed, results.data, terms.op.weights)[:1]
