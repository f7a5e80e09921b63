"""Which column plays which part, and what its labels mean."""

import datetime
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from math import inf
from typing import Any

from selective_eval.core import InputError, as_tuple, kinds, unknown_name
from selective_eval.core.kinds import COLUMN, COLUMNS, LABELS, POSITIVE, SWITCH, Kind, last_text
from selective_eval.core.options import Options, flag, flag_of, option

# The decision column of a log whose accepted and refused cases came in separate files.
FILE_OF_ORIGIN = "(file)"


def _event(name: str, value: Any) -> str:
    if not (isinstance(value, str) and value.strip()):
        raise InputError(f"{name} is {value!r}. Give the event's name, such as 'weapon found'.")
    return value


def _horizon(name: str, value: Any) -> float | str:
    """A number in the duration's units, or a count of days, weeks, months or years, as ``12m``."""
    if isinstance(value, datetime.timedelta):
        value = f"{value / datetime.timedelta(days=1):g}d"
    if not isinstance(value, str):
        return POSITIVE.check(name, value)
    found = re.fullmatch(r"([1-9]\d*) ?(d|days?|w|weeks?|m|months?|y|years?)", value.lower())
    if not found:
        raise InputError(f"{name} is {value!r}. Give a number, or one such as 90d, 12m or 2y.")
    return found[1] + found[2][0]


def _date(name: str, value: Any) -> str:
    try:
        return datetime.datetime.fromisoformat(str(value)).date().isoformat()
    except ValueError:
        raise InputError(f"{name} is {value!r}. Give a date, such as 2025-06-30.") from None


_ACCURACY = replace(kinds.SHARE, check=kinds.require_rate)
# Each of these, and the roles that mean nothing without it.
_NEEDS = {
    "horizon": ("duration", "start", "end", "as_of", "entry", "proxy_age"),
    "proxy": ("proxy_age", "proxy_sensitivity", "proxy_specificity", "proxy_selection"),
    "trial": ("trial_probability",),
    "exposure": ("loss_amount",),
    "decider": ("random_assignment", "decider_within"),
}


@dataclass(frozen=True)
class Roles(Options):
    """The roles of a log's columns, and the meanings of their labels."""

    decision: str = option(COLUMN, "Whether each case was accepted.")
    outcome: str = option(COLUMN, "How each accepted case turned out.")
    features: tuple[str, ...] = option(
        COLUMNS, "Columns recorded before the decision: numbers, dates or text.", ()
    )
    decider: str | None = option(
        COLUMN, "Who decided, such as the judge or the loan officer.", None
    )
    decider_within: str | None = option(
        COLUMN, "The court or office, if each numbers its own deciders and so ids repeat.", None
    )
    strata: tuple[str, ...] = option(
        COLUMNS, "Columns, such as the court, within which cases reach deciders at random.", ()
    )
    random_assignment: bool = option(
        SWITCH, "Cases were dealt to deciders at random by design, whatever the checks find.", False
    )
    known_beforehand: tuple[str, ...] = option(
        COLUMNS, "Features or scores that predate the decision, and so cannot be leaks.", ()
    )
    weight: str | None = option(COLUMN, "How many cases each sampled row stands for.", None)
    count: str | None = option(COLUMN, "In a table of counts, the cases in each row.", None)
    accepted: tuple[str, ...] = option(
        LABELS, "The decision's label for accepted, if it is not 1.", ()
    )
    refused: tuple[str, ...] = option(LABELS, "Labels that mean refused; '*' for the rest.", ())
    undecided: tuple[str, ...] = option(LABELS, "Labels of undecided rows, to leave out.", ())
    failure: tuple[str, ...] = option(
        LABELS, "The outcome's label for a failure, if it is not 1.", ()
    )
    success: tuple[str, ...] = option(LABELS, "Labels that mean success; '*' for the rest.", ())
    pending: tuple[str, ...] = option(LABELS, "Labels of outcomes that are not known yet.", ())
    not_taken_up: tuple[str, ...] = option(
        LABELS, "Outcome labels of accepted cases that never began, as an unused offer.", ()
    )
    horizon: float | str | None = option(
        Kind(_horizon, kinds.number_or_text, "N"),
        "Failure means failure within this time: as 12m or 90d, or in the duration's own units.",
        None,
    )
    duration: str | None = option(COLUMN, "The time until failure, or until last seen.", None)
    start: str | None = option(COLUMN, "The date on which each accepted case began.", None)
    end: str | None = option(COLUMN, "The date on which it failed or closed; else blank.", None)
    as_of: str | None = option(
        Kind(_date, last_text, "DATE"), "The date up to which outcomes are known.", None
    )
    entry: str | None = option(
        COLUMN, "The date or age from which a case's failure would have been recorded.", None
    )
    wanted: str | None = option(
        Kind(_event, last_text, "EVENT"),
        "Names a wanted event, such as 'weapon found'. Its absence, or 0, is then the failure.",
        None,
    )
    groups: tuple[str, ...] = option(
        COLUMNS, "Columns to compare for fairness. They enter both equations.", (), flag="--group"
    )
    trial: str | None = option(COLUMN, "Marks refused cases then accepted at random.", None)
    trial_probability: str | None = option(
        COLUMN, "Each refused case's chance of having been drawn for the trial, if unequal.", None
    )
    proxy: str | None = option(
        COLUMN, "An outcome seen elsewhere, as by a credit bureau. Blank where there is none.", None
    )
    proxy_age: str | None = option(
        COLUMN, "How long each case has been followed for the proxy, or since what date.", None
    )
    proxy_sensitivity: float | None = option(
        _ACCURACY, "The share of failures that the proxy shows. By default it is learnt.", None
    )
    proxy_specificity: float | None = option(
        _ACCURACY, "The share of successes that the proxy shows. By default it is learnt.", None
    )
    proxy_selection: tuple[float, ...] | None = option(
        kinds.span(0, inf),
        "A 90% range for the odds ratio of failure between refused cases without a proxy and "
        "similar ones with one. By default 0.6,12.",
        None,
    )
    exposure: str | None = option(COLUMN, "The amount lent, or asked for if refused.", None)
    loss_amount: str | None = option(COLUMN, "The amount lost on each failure.", None)
    period: str | None = option(COLUMN, "When each case was decided: a label or a date.", None)
    id: str | None = option(COLUMN, "The case's id, which exported tables carry.", None)
    cluster: str | None = option(COLUMN, "Names the person, where one has several cases.", None)
    old_rule: str | None = option(
        COLUMN, "1 where the old strategy accepts, before any override, and otherwise 0.", None
    )
    old_score: str | None = option(
        COLUMN, "The old strategy's score. Higher is riskier, unless --higher-is-safer.", None
    )
    old_cutoff: float | None = option(
        kinds.number_between(-inf, inf), "The riskiest old score that the strategy accepts.", None
    )
    old_probability: str | None = option(
        COLUMN, "The chance of failure that the old scorecard claimed for each case.", None
    )
    higher_is_safer: tuple[str, ...] = option(
        COLUMNS, "The old score, if a higher value of it means less risk.", (), flag=False
    )
    knockout: str | None = option(COLUMN, "Marks the cases that no policy may accept.", None)
    unscored: str | None = option(
        kinds.one_of("treatment of unscored cases", ("refuse", "refer")),
        "A policy refuses a case that it cannot score, or refers it and keeps the log's decision.",
        None,
    )
    categorical: tuple[str, ...] = option(COLUMNS, "Features whose numbers are codes.", ())
    order: Mapping[str, tuple[str, ...]] = option(
        kinds.BY_COLUMN, "A score's or the period's labels from the lowest up: grade=A,B,C.", {}
    )
    decision_only: tuple[str, ...] = option(COLUMNS, "Columns that affect only the decision.", ())
    outcome_only: tuple[str, ...] = option(COLUMNS, "Columns that affect only the outcome.", ())
    carried: tuple[str, ...] = option(
        COLUMNS, "Numeric columns to keep and save with the log, such as scores.", (), flag=False
    )
    splines: bool | None = option(
        SWITCH, "Curves for numeric features. By default, where the data can carry them.", None
    )
    drop_incomplete: bool = option(
        SWITCH,
        "Leave out, and count, rows that lack a decider, weight, score or sound date.",
        False,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require_one_role_each()
        self._require_a_whole_strategy()
        self._require_companions()
        for name in self.categorical:
            if name not in self.modelled:
                raise unknown_name("feature", name, self.modelled)

    @property
    def modelled(self) -> tuple[str, ...]:
        """The columns that enter at least one of a model's equations."""
        named = (*self.features, *self.strata, *self.groups, *self.one_sided)
        return _distinct(*named, self.old_score)

    @property
    def has_strategy(self) -> bool:
        """Whether the old strategy is declared."""
        return self.old_rule is not None or self.old_cutoff is not None

    @property
    def corrects_models(self) -> bool:
        """Whether a strategy or a proxy, and not a hidden signal alone, sets the refused's risk."""
        return self.has_strategy or self.proxy is not None

    @property
    def event(self) -> str:
        """What has a time, in a message's words. The absence of a wanted event has none."""
        return f"{self.wanted!r} outcome" if self.wanted else "failure"

    @property
    def strategy_columns(self) -> tuple[str, ...]:
        """The columns that describe the old strategy, and not the case."""
        return _distinct(self.old_rule, self.old_score, self.old_probability)

    @property
    def hindsight(self) -> tuple[str, ...]:
        """The columns that are filled in only after the decision."""
        return _distinct(self.outcome, self.duration, self.end, self.proxy, self.loss_amount)

    @property
    def one_sided(self) -> tuple[str, ...]:
        """The columns declared to belong to one equation only."""
        return (*self.decision_only, *self.outcome_only)

    @property
    def columns(self) -> tuple[str, ...]:
        """Every column that has a role."""
        singles = (getattr(self, f.name) for f in fields(self) if f.metadata["kind"] is COLUMN)
        return _distinct(*singles, *self.modelled, *self.carried, *self.order)

    @property
    def text_columns(self) -> tuple[str, ...]:
        """The columns to read as text, so that ``007`` and ``7`` stay apart."""
        labels = (self.decision, self.outcome, self.decider, self.trial, self.id, self.proxy)
        numbers = {self.period, self.weight, *self.carried}
        shared = [name for name in (*self.strata, *self.groups) if name not in numbers]
        shared += {*as_tuple(self.decider_within)} - numbers - set(self.modelled)
        # As text, an impossible date reaches --drop-incomplete, and 30:00:00 keeps its unit.
        times = [self.start, self.end] * self.drop_incomplete
        times += [self.duration] * isinstance(self.horizon, str)
        times = [name for name in times if name in self.time_columns]
        return _distinct(*labels, self.cluster, *self.categorical, *self.order, *shared, *times)

    @property
    def time_columns(self) -> tuple[str, ...]:
        """The columns that only say when a case began and ended."""
        others = {self.period, *self.modelled, *self.carried}
        return _distinct(*(x for x in (self.start, self.end, self.duration) if x not in others))

    def _require_a_whole_strategy(self) -> None:
        if self.old_cutoff is not None and self.old_rule is not None:
            raise InputError("--old-rule and --old-cutoff both say who was declined. Give one.")
        if self.old_cutoff is not None and self.old_score is None:
            raise InputError("--old-cutoff needs the score that it cuts. Name it with --old-score.")
        if self.strategy_columns and not self.has_strategy:
            raise InputError(
                "Say whom the old strategy accepted: give --old-cutoff with --old-score, or a "
                "column of its decisions with --old-rule."
            )
        for name in set(self.higher_is_safer) - {self.old_score}:
            raise InputError(f"{name!r} is not the old score. Give its direction to evaluate().")

    def _require_companions(self) -> None:
        for needed, names in _NEEDS.items():
            given = [name for name in names if getattr(self, name)]
            if given and getattr(self, needed) is None:
                raise InputError(f"{flag(given[0])} needs {flag(needed)}. Give that too.")
        if self.horizon is None:
            return
        if self.duration and (self.end or self.as_of):
            raise InputError("Give --duration, or else --start, --end and --as-of, but not both.")
        if not self.duration and not (self.start and self.end):
            raise InputError("--horizon needs --duration, or else --start, --end and --as-of.")
        if not self.duration and not isinstance(self.horizon, str):
            raise InputError(f"With dates, --horizon needs a unit, as in {self.horizon:g}m.")

    def _require_one_role_each(self) -> None:
        shared = _distinct(*self.strata, *self.groups)
        # One status column may say both, as in good, bad and rejected.
        names = [
            *_distinct(self.decision, self.outcome),
            self.decider,
            self.trial,
            self.trial_probability,
            self.id,
            self.count,
        ]
        names += [self.duration, self.end, self.proxy, self.loss_amount]
        names += [*_distinct(*self.features, *shared, *self.one_sided)]
        uses = Counter(name for name in names if name is not None)
        uses.update(set(self.decision_only) & set(self.outcome_only))
        uses.update(set(self.one_sided) & set(shared))
        numbers = {self.weight, self.old_score, self.old_probability, *self.carried}
        others = {*numbers, self.knockout, self.cluster, self.start, self.exposure, self.period}
        uses.update({self.decision, *self.hindsight} & others)
        uses.update({*shared, *self.categorical} & {self.exposure, self.start})
        uses.update({self.outcome} & {self.old_rule})
        uses.update(
            {self.decision, *self.hindsight, *as_tuple(self.decider)} & {self.decider_within}
        )
        uses.update({self.decision, *self.hindsight} & set(self.known_beforehand))
        uses.update(name for name in as_tuple(self.count) if name in numbers)
        uses.update({*shared, *self.categorical} & {self.old_score})
        for name, count in uses.items():
            if count > 1:
                roles = [
                    flag_of(role) or "--score"
                    for role in fields(self)
                    if role.metadata["kind"] in (COLUMN, COLUMNS)
                    and name in as_tuple(getattr(self, role.name))
                ]
                raise InputError(
                    f"Column {name!r} is given as {' and as '.join(roles)}. Give it one role."
                )


def _distinct(*names: str | None) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for name in names if name is not None))
