"""The options of ``evaluate``. The roles of the columns are in ``log/roles.py``."""

from dataclasses import dataclass, replace
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any

from selective_eval.cfbi.sampling.settings import Sampler
from selective_eval.core import InputError, as_tuple, kinds
from selective_eval.core.kinds import COLUMN, COLUMNS, POSITIVE, SHARE, SWITCH, Kind
from selective_eval.core.options import Options, flag, option, option_like, options_of, seed_option
from selective_eval.fitting.settings import Modelling
from selective_eval.simulate.settings import Panel
from selective_eval.strategies.settings import Aims

if TYPE_CHECKING:
    from selective_eval.parallel.workers import Workers

_POLICIES = Kind(kinds.unchecked, kinds.some_names, "COL")


def _rates(name: str, given: Any) -> tuple[float, ...]:
    if not as_tuple(given):
        raise InputError(f"{name} is empty. Give acceptance rates such as 0.1,0.5.")
    return tuple(sorted({kinds.require_rate(name, rate) for rate in as_tuple(given)}))


def _words(name: str, given: Any) -> tuple[str, ...]:
    words = as_tuple(given)
    if len(words) not in (0, 2, 3) or not all(isinstance(w, str) and w.strip() for w in words):
        raise InputError(f"{name} is {given!r}. Give two or three, such as approved,declined.")
    return words


def _sentence(name: str, given: Any) -> str:
    if not (isinstance(given, str) and given.strip()):
        raise InputError(f"{name} is {given!r}. Give a few words, in quotes.")
    return given.strip()


def _amount(name: str, given: Any) -> float | str:
    if not isinstance(given, str | Real):
        raise InputError(f"{name} is a {type(given).__name__}. Give a number or a column's name.")
    return given if isinstance(given, str) else POSITIVE.check(name, given)


_RATES = Kind(_rates, kinds.split_numbers, "A,B")
_AMOUNT = Kind(_amount, kinds.number_or_text, "N|COL")


@dataclass(frozen=True)
class Candidates(Options):
    """The policies to try, as the user gave them, and any truth to score the estimates against."""

    scores: Any = option(
        _POLICIES, "A risk score to evaluate. By default, a logistic model.", None, flag="--score"
    )
    rules: Any = option(
        _POLICIES, "A policy's own decisions: 1 to accept, 0 to refuse.", None, flag="--rule"
    )
    higher_is_safer: tuple[str, ...] = option(
        COLUMNS, "Scores on which a higher value is less risky.", ()
    )
    out_of_sample: tuple[str, ...] = option(
        COLUMNS, "Policies that were built on other data, and so need no test for that.", ()
    )
    truth: str | None = option(
        COLUMN, "In a simulation, every case's true outcome, to show beside the estimates.", None
    )


@dataclass(frozen=True)
class Analysis(Aims, Modelling):
    """The choices that define an evaluation, apart from the data. They are saved with it."""

    rates: tuple[float, ...] = option(
        _RATES,
        "The acceptance rates of the curve, up to 1,000. By default 0.05 to 0.95.",
        tuple(step / 20 for step in range(1, 20)),
    )
    champion: str | None = option(
        replace(COLUMN, metavar="NAME"), "The policy or column that the others must beat.", None
    )
    gain: float | str | None = option(
        _AMOUNT, "What an accepted case earns if it succeeds: a number or a column.", None
    )
    loss: float | str | None = option(
        _AMOUNT, "What it costs if it fails. With both, profit is the objective.", None
    )
    operating_rate: float | None = option(
        SHARE,
        "The acceptance rate for swap sets, groups and pairs of policies. By default the "
        "deciders'. A rule keeps its own.",
        None,
    )
    target_bad_rate: float | None = option(
        SHARE, "The highest bad rate that a strategy or a cut-off may have.", None
    )
    words: tuple[str, ...] = option(
        Kind(_words, kinds.split_names, "A,B,C"),
        "The report's words for accepted, refused and the bad rate, such as "
        "'approved,declined,bad rate'.",
        (),
    )
    failure_definition: str | None = option(
        Kind(_sentence, kinds.last_text, "TEXT"),
        "What counts as a failure, for the report, such as '90 days past due within a year'.",
        None,
    )
    target_width: float | None = option(
        SHARE, "Size a trial for an interval this wide, as a failure rate.", None
    )
    imputations: int = option(
        kinds.whole_number(0), "How many imputed sets of outcomes to write to imputed.csv.", 0
    )
    training_set: bool = option(
        SWITCH, "Write training.csv, with two weighted rows for each unknown outcome.", False
    )

    def __post_init__(self) -> None:
        from selective_eval.methods.registry import METHODS, SWEPT

        super().__post_init__()
        imputes = not self.methods or any(METHODS[name].imputes for name in self.methods)
        asked: tuple[str, ...] = "gain", "operating_rate", "target_bad_rate", "target_width"
        asked += "refused_multiple", "base_rate", *(own.name for own in options_of(Aims))
        for name in (*asked, "imputations", "training_set", "estimate_rho", "disparity"):
            if getattr(self, name) != getattr(Analysis, name) and not imputes:
                raise InputError(f"{flag(name)} needs a model. Add --method {SWEPT.name}.")
        if self.imputations > self.sampler.draws:
            raise InputError(
                f"--imputations is {self.imputations:,}, and a chain has {self.sampler.draws:,} "
                "draws. Ask for fewer, or raise --draws."
            )

    def require_within_limits(self) -> None:
        """Refuse a run that would exhaust the memory. A saved result opens at any size."""
        sampler, draws = self.sampler, self.sampler.chains * self.sampler.draws
        for name, count, most in (
            ("--draws", sampler.draws, 100_000),
            ("--tune", sampler.tune, 100_000),
            ("--chains", sampler.chains, 128),
            ("--chains times --draws", draws, 400_000),
            ("The number of --rates", len(self.rates), 1_000),
            ("The number of --rho values", len(self.rho), 100),
        ):
            kinds.require_count(name, count, 0, most)


@dataclass(frozen=True)
class Running(Options):
    """Where the fits run, and what is shown meanwhile. Nothing here changes a result."""

    scheduler: str | None = option(
        Kind(kinds.unchecked, kinds.last_text, "ADDRESS"), "Fit on this Dask cluster.", None
    )
    checkpoints: str | Path | None = option(
        Kind(kinds.unchecked), "A folder of finished fits, from which to resume.", None, flag=False
    )
    progress: bool = option(
        SWITCH, "Whether to show notices and progress bars, on standard error.", True, flag=False
    )

    def workers(self, sampler: Sampler) -> "Workers":
        """The workers, with the cores that the sampler allows."""
        from selective_eval.parallel.workers import Workers

        return Workers(sampler.cores, self.scheduler, self.checkpoints, self.progress)


@dataclass(frozen=True)
class Demo(Options):
    """What the demo simulates."""

    world: str = option(
        kinds.one_of("world", ("judges", "lending")), "Whose decisions to simulate.", "judges"
    )


@dataclass(frozen=True)
class Predicting(Options):
    """How new cases are predicted."""

    method: str | None = option(
        replace(COLUMN, metavar="NAME"), "The model. By default, the headline.", None
    )
    rho: float | None = option(
        kinds.number_between(-1, 1),
        "One hidden correlation of the sweep. By default, all that the headline assumes.",
        None,
    )
    id: str | None = option(COLUMN, "The column that keys the cases. By default, the log's.", None)


@dataclass(frozen=True)
class Trial(Options):
    """The size of a trial, and its draw."""

    cases: int | None = option(
        kinds.whole_number(1), "How many refused applicants to accept.", None
    )
    budget: float | None = option(
        POSITIVE, "Or the most expected loss: in money with --gain, and else in failures.", None
    )
    seed: int = seed_option()


@dataclass(frozen=True)
class TwoFiles(Options):
    """How the refused cases count, where they have a file of their own."""

    refused_weight: float | None = option(
        POSITIVE, "How many cases each row of the refused file stands for.", None
    )


@dataclass(frozen=True)
class Segmenting(Options):
    """How a log is split into segments."""

    by: str = option(
        COLUMN, "Evaluate each value of this column separately. Cases with none form a segment too."
    )


@dataclass(frozen=True)
class BacktestDesign(Options):
    """The logs that a backtest simulates."""

    hidden: tuple[str, ...] = option(
        COLUMNS, "Columns that the simulated deciders see, and the methods do not.", ()
    )
    insight: float | None = option(
        kinds.number_between(-9, 9),
        "Deciders also see the outcome times this, plus standard normal noise. By default 1 (an "
        "AUC of 0.76), or 0 with hidden columns.",
        None,
    )
    deciders: int | None = option(
        kinds.whole_number(1), "How many deciders. By default 1 per 100 rows, up to 50.", None
    )
    kind: str = option_like(Panel, "kind", "independent")
    leniency: tuple[float, ...] = option_like(Panel, "leniency", Panel.leniency)
    repeats: int = option(
        kinds.whole_number(1, 1_000), "How many logs to simulate, up to 1,000.", 10
    )
    rates: tuple[float, ...] = option(_RATES, "The rates to score.", (0.1, 0.3, 0.5, 0.7, 0.9))


EVALUATE_OPTIONS = (*options_of(Candidates), *options_of(Analysis))
# What a finished evaluation can be asked again, with no refit.
RECOMMEND_OPTIONS = (*options_of(Analysis, "gain", "loss", "target_bad_rate"), *options_of(Aims))
REPORT_OPTIONS = (
    *RECOMMEND_OPTIONS,
    *options_of(Analysis, "operating_rate", "words", "failure_definition", "training_set"),
)
BACKTEST_OPTIONS = (
    *options_of(Candidates, "scores", "higher_is_safer"),
    *options_of(BacktestDesign),
    *options_of(Analysis, "methods", "level", "seed", "sampler", "priors"),
)
