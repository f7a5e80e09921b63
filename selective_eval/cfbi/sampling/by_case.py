"""The likelihood case by case, for PyMC's LOO and predictions, at no cost to its samplers."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import DisconnectedType
from pytensor.graph import Apply, Op
from pytensor.graph.rewriting.basic import node_rewriter
from pytensor.tensor.math import Sum
from pytensor.tensor.rewriting.basic import register_canonicalize

from selective_eval.cfbi.data import decision_signs, likelihood_weights, outcome_signs
from selective_eval.cfbi.model import Draw, Model, Rng, Tensor
from selective_eval.cfbi.observed import observed_results, replicate
from selective_eval.core import Floats
from selective_eval.log.decision_log import DecisionLog
from selective_eval.log.derived import design_of_all
from selective_eval.log.known import KnownOutcomes


class ByCase(Op):
    """Takes the likelihood's total, and its parameters end to end. Gives each case's term.

    A sampler wants only the sum of these and its gradient, and gets both from the total.
    """

    def __init__(self, model: Model, log: DecisionLog, known: KnownOutcomes) -> None:
        self.model, self.log, self.known = model, log, known

    def logp(self, observed: Tensor, packed: Tensor) -> Tensor:
        """The density of a ``CustomDist`` whose one parameter is the total and then the rest."""
        return self(packed.ravel()[0], packed.ravel()[1:])

    def random(self, packed: Floats, rng: Rng, size: Any = None) -> np.ndarray:
        """Its draws. A case that a rule declines is outside the model, and stays as it was."""
        log, draw = self.log, self._draw(packed.ravel()[1:])
        chances = np.exp(draw.log_chance(1, 0)), draw.failure_given(-1)
        return np.where(
            log.passed, replicate(log, self.known, *chances, rng), observed_results(log)
        )

    def make_node(self, total: Tensor, parameters: Tensor) -> Apply:
        return Apply(self, [total, parameters], [pt.dvector(shape=(len(self.log),))])

    def perform(self, node: Apply, inputs: Sequence[Any], outputs: list[list[Any]]) -> None:
        draw, refused, share = self._draw(inputs[1]), decision_signs(self.log), self.known.share
        terms = share * draw.log_chance(refused, outcome_signs(self.known))
        terms += (1 - share) * draw.log_chance(refused, 0)
        outputs[0][0] = likelihood_weights(self.log) * terms

    def infer_shape(self, *arguments: Any) -> list[Any]:
        return [(len(self.log),)]

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[True], [False]]

    def pullback(self, inputs: list[Any], outputs: list[Any], cotangents: list[Any]) -> list[Any]:
        """Right for any multiple of the sum, which is all that PyMC differentiates."""
        return [cotangents[0].mean(), DisconnectedType()()]

    if not hasattr(Op, "pullback"):  # PyTensor 2, which PyMC 5 uses
        L_op = pullback

    def _draw(self, parameters: Floats) -> Draw:
        log = self.log
        design = design_of_all(log, splines=self.model.splines)
        ends = np.cumsum([len(log.deciders), len(design.names), 1, len(design.names)])
        intercepts, refusal, level, failure, shape = np.split(np.array(parameters), ends)
        a, b = design.times(np.array([refusal, failure]))
        return Draw(
            self.model, a + intercepts[log.decider], b + level, np.array(log.decider), shape
        )


@register_canonicalize
@node_rewriter([Sum])
def _sum_is_the_total(graph: Any, node: Apply) -> list[Any] | None:
    terms = node.inputs[0].owner
    is_whole_sum = terms and isinstance(terms.op, ByCase) and node.outputs[0].ndim == 0
    return [terms.inputs[0]] if is_whole_sum else None
