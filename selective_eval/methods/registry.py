"""One record for each method of ``evaluate``. Code reads its fields, and never tests its name."""

from collections.abc import Callable
from dataclasses import dataclass

from selective_eval.cfbi.model import Model
from selective_eval.cfbi.models.flexible import FLEXIBLE
from selective_eval.cfbi.models.probit import PROBIT
from selective_eval.cfbi.models.published import PUBLISHED
from selective_eval.cfbi.priors import Priors
from selective_eval.core import Curve, Floats, unknown_name
from selective_eval.log.decision_log import DecisionLog
from selective_eval.log.known import KnownOutcomes
from selective_eval.methods import baselines
from selective_eval.methods.bounds import proxy_range, robust_range, worst_case
from selective_eval.methods.settings import CurveSettings
from selective_eval.outcomes.kernel_signal import KernelFit
from selective_eval.outcomes.stages import STAGES, Stages


@dataclass(frozen=True, eq=False)
class Method:
    """A way to estimate a policy's failure rate, and all that other code must know of it.

    Attributes
    ----------
    assumption
        A plain sentence for the report. ``{parcelling_factor}`` and other settings are filled in.
    model, fit, curve
        How it runs. A ``model`` of the hidden signal is sampled by NUTS, and ``fit`` replaces
        one in closed form. ``curve`` imputes nothing: it takes the log with its stages, each case's
        risk, the acceptance rates and the settings. With none of these, the stages alone impute.
    settings
        The settings that it alone reads. The report says so if one is given but not used.
    bounds
        Whether its curve is a range with no estimate.
    caption
        What the report's main chart says of its line.
    cheap
        Whether it runs by default on a large log, where a model then takes a subsample.
    needs_identification
        Whether its figures only echo its priors where the log cannot show the hidden confounding.
    needs_few_terms
        Whether it holds the terms in a dense matrix, which thousands of strata would overfill.
    needs_proxy
        Whether it exists only for a log with a proxy.
    needs_leniency_spread, needs_decider
        It runs by default only if deciders differ clearly in leniency, or are named at all.
    nothing_hidden
        Whether it assumes that deciders knew only what the log holds.
    fallback
        What replaces it where cases cannot be taken to reach deciders at random.
    """

    name: str
    assumption: str
    model: Model | None = None
    fit: Callable[[DecisionLog, KnownOutcomes, int, tuple[int, int]], KernelFit] | None = None
    curve: Callable[[Stages, Floats, Floats, CurveSettings], Curve] | None = None
    settings: tuple[str, ...] = ()
    bounds: bool = False
    caption: str = ""
    cheap: bool = True
    needs_identification: bool = False
    needs_few_terms: bool = False
    needs_proxy: bool = False
    needs_leniency_spread: bool = False
    needs_decider: bool = False
    nothing_hidden: bool = False
    fallback: "Method | None" = None

    @property
    def imputes(self) -> bool:
        """Whether it draws the unknown outcomes, and so can answer every question."""
        return self.curve is None


_RANDOM = "Cases reach deciders at random within strata"

# These have a part of their own in every plan, verdict or report.
STAGES_ALONE = Method(
    "extrapolation",
    "Rules made every refusal, so nothing is hidden. A regression describes the booked cases.",
)
CUSTOM = Method(
    "custom",
    "Whatever your own model assumes. It was sampled elsewhere, and gave each unknown case's "
    "chance of failing.",
)
KERNEL = Method(
    "kernel",
    "Nothing is hidden: refused cases turn out like accepted cases with the same recorded "
    "features.",
    fit=KernelFit.of,
    cheap=False,
    needs_few_terms=True,
    nothing_hidden=True,
)
STATED = Method(
    "stated",
    "The refused cases fail as often as --refused-multiple or --base-rate says. The next model "
    "says which of them do.",
)
SWEPT = Method(
    PROBIT.name,
    f"{_RANDOM}. All deciders see one hidden signal, which is bell-shaped.",
    model=PROBIT,
)
WORST_CASE = Method(
    "worst-case",
    "Nothing: every unknown outcome could go either way.",
    curve=worst_case,
    bounds=True,
    caption="assumes nothing of the refused",
)
ROBUST_RANGE = Method(
    "robust-range",
    f"{_RANDOM}, and deciders affect outcomes only by accepting.",
    curve=robust_range,
    bounds=True,
    caption="needs no model",
    fallback=WORST_CASE,
)
LABELLED_ONLY = Method(
    "labelled-only",
    "The policy's picks with no known outcome turn out like its picks with one in the same "
    "stratum: the rate is counted over the picks with a known outcome, then scaled to all cases.",
    curve=baselines.labelled_only,
    caption="ignores the refused cases",
)

# Results list methods in this order, and the first that imputes is the headline.
_IN_ORDER = (
    CUSTOM,
    STATED,
    Method(
        FLEXIBLE.name,
        f"{_RANDOM}. Deciders of differing skill see one hidden signal, of a shape that is learnt "
        "from the data.",
        model=FLEXIBLE,
        needs_identification=True,
        needs_leniency_spread=True,
    ),
    SWEPT,
    Method(
        PUBLISHED.name,
        "The published model: as cfbi-probit, but its priors take the hidden signal to exist and "
        "to point the deciders the right way.",
        model=PUBLISHED,
        cheap=False,
        needs_identification=True,
    ),
    KERNEL,
    STAGES_ALONE,
    Method(
        "proxy-range",
        "The proxy errs on refused cases as it does on accepted ones, or as stated; and refused "
        "cases with no proxy are no safer than those with one.",
        curve=proxy_range,
        bounds=True,
        caption="trusts the proxy, and needs no model",
        needs_proxy=True,
    ),
    ROBUST_RANGE,
    WORST_CASE,
    LABELLED_ONLY,
    Method(
        "imputation",
        "Refused cases turn out like accepted cases with the same recorded features, so the "
        "deciders knew nothing that the log does not hold.",
        curve=baselines.imputation,
        nothing_hidden=True,
    ),
    Method(
        "parcelling",
        "Refused cases turn out badly {parcelling_factor:g} times as often as accepted cases with "
        "a similar score, a factor that is chosen and not learnt from the data.",
        curve=baselines.parcelling,
        settings=("parcelling_factor",),
    ),
    Method(
        "doubly-robust",
        "The deciders knew nothing that the log does not hold, and every kind of case had some "
        "chance of being accepted.",
        curve=baselines.doubly_robust,
        cheap=False,
        nothing_hidden=True,
    ),
    Method(
        "contraction",
        f"{_RANDOM}, and the policy would pick none of the cases that the most lenient decider "
        "refused.",
        curve=baselines.contraction,
        needs_decider=True,
    ),
    Method(
        "contraction-pooled",
        f"{_RANDOM}, and the policy would pick none of the cases that the most lenient fifth of "
        "the deciders refused.",
        curve=baselines.contraction_pooled,
        needs_decider=True,
    ),
)
METHODS = {method.name: method for method in _IN_ORDER}
# Those that any log can run.
USUAL_METHODS = tuple(
    x.name for x in _IN_ORDER if not x.needs_proxy and x not in (STAGES_ALONE, STATED, CUSTOM)
)
MODELS = {method.name: method.model for method in _IN_ORDER if method.model}


def default_priors(model: str = "cfbi-probit") -> Priors:
    """Give the default priors of a model of the hidden signal, or of another stage.

    Parameters
    ----------
    model
        ``"cfbi"``, ``"cfbi-probit"`` or ``"cfbi-flexible"``; or ``"extrapolation"``, ``"ageing"``,
        ``"missing"``, ``"proxy"`` or ``"losses"``.

    Returns
    -------
    Priors
        A mapping that prints one prior a line. To override some, pass
        ``priors={model: {name: "Normal(mu=0, sigma=1)"}}`` to :func:`evaluate`.

    Examples
    --------
    >>> import selective_eval as se
    >>> se.default_priors("cfbi-probit")["rho"]
    Uniform(lower=-1, upper=1)
    >>> se.default_priors("extrapolation").to_dict()["step"]
    'Normal(mu=0.1, sigma=0.2)'
    """
    defaults = {name: one.priors for name, one in MODELS.items()}
    defaults |= {name: stage.defaults for name, stage in STAGES.items()}
    if model not in defaults:
        raise unknown_name("model or stage", model, defaults)
    return defaults[model]
