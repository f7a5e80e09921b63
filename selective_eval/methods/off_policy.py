"""One record for each method of ``ope``."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from selective_eval.kernel import fusion, weighting
from selective_eval.kernel.estimators import KernelProblem
from selective_eval.kernel.first_stage import FirstStage
from selective_eval.kernel.gaussian import Gaussian


@dataclass(frozen=True, eq=False)
class OffPolicyMethod:
    """A way to value a policy from logged actions and rewards.

    Attributes
    ----------
    description
        What the report says after its name.
    from_kernel, from_debiased, by_weighting
        How it runs; each method has one of these. Weighting needs stated propensities.
    needs_outcomes, default_with_outcomes
        Whether it needs the second data set, and whether it runs by default beside one.
    cross_checked
        Whether a check sets it against a doubly robust estimate, if it is the first such.
    leaves_out
        The uncertainty that it ignores, where there is a second data set.
    reads_context
        Whether its link uses the second data set's contexts. The paper's use the reward alone.
    """

    name: str
    description: str
    from_kernel: Callable[[KernelProblem], Gaussian] | None = None
    from_debiased: Callable[[KernelProblem, FirstStage], Gaussian] | None = None
    by_weighting: weighting.Weighting | None = None
    needs_outcomes: bool = False
    default_with_outcomes: bool = True
    cross_checked: bool = False
    leaves_out: str = ""
    reads_context: bool = True


def _with_both_uncertainties(problem: KernelProblem, stage: FirstStage) -> Gaussian:
    if problem.second is None:
        return stage.by_policy(problem.rewards)
    return fusion.bayes_cfmp(stage, problem.context_link or problem.nuclear_link)


DEBIASED = OffPolicyMethod(
    "bayes-dr",
    "corrects the kernel posterior with weighted, held-out residuals, and counts what bias may be "
    "left. It is the one to quote.",
    from_debiased=_with_both_uncertainties,
)
DOUBLY_ROBUST = OffPolicyMethod(
    "doubly-robust",
    "corrects the kernel estimate with weighted residuals.",
    by_weighting=weighting.doubly_robust,
)

_OF_THE_LINK = "the link's uncertainty"
# The first that runs is the headline.
_IN_ORDER = (
    DEBIASED,
    OffPolicyMethod(
        "bayes-cfmp",
        "counts the uncertainty of both data sets, and the product of the two.",
        lambda problem: fusion.bayes_cfmp(problem.embedding, problem.nuclear_link),
        needs_outcomes=True,
        cross_checked=True,
        reads_context=False,
    ),
    OffPolicyMethod(
        "two-stage",
        "is two ordinary Gaussian processes, and counts both data sets.",
        lambda problem: fusion.two_stage(problem.scalar_stage, problem.full_link),
        needs_outcomes=True,
    ),
    OffPolicyMethod(
        "bayes-cfme",
        "counts the log's uncertainty, and takes any link to an outcome as known.",
        lambda problem: problem.known_link_value,
        default_with_outcomes=False,
        cross_checked=True,
        leaves_out=_OF_THE_LINK,
        reads_context=False,
    ),
    OffPolicyMethod(
        "bayes-rcfme",
        "ignores the second data set's uncertainty, so its interval can be too narrow.",
        lambda problem: problem.known_link_value,
        needs_outcomes=True,
        leaves_out=_OF_THE_LINK,
        reads_context=False,
    ),
    OffPolicyMethod(
        "cfmp",
        "ignores the log's uncertainty, so its interval can be too narrow.",
        lambda problem: fusion.cfmp(problem.embedding, problem.link),
        needs_outcomes=True,
        leaves_out="the log's uncertainty",
        reads_context=False,
    ),
    OffPolicyMethod(
        "cfme",
        "is the plug-in estimate, with no interval.",
        lambda problem: replace(problem.known_link_value, sources={}),
        reads_context=False,
    ),
    OffPolicyMethod(
        "ips",
        "weights logged rows by inverse propensity, with no model of the reward.",
        by_weighting=weighting.ips,
    ),
    OffPolicyMethod(
        "snips",
        "does the same with weights that are scaled to average 1.",
        by_weighting=weighting.snips,
    ),
    DOUBLY_ROBUST,
)
OFF_POLICY_METHODS = {method.name: method for method in _IN_ORDER}
