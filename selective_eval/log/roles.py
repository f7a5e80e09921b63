"""Which column plays which part, and what its labels mean."""

from collections import Counter
from dataclasses import dataclass

from selective_eval.core.messages import InputError, unknown_name
from selective_eval.core.options import as_tuple, flag, require_switch

_SINGLE_COLUMNS = ("decision", "outcome", "decider", "weight", "trial", "id")
_COLUMN_LISTS = ("features", "strata", "groups", "decision_only", "outcome_only", "carried")
_LABEL_LISTS = ("accepted", "refused", "undecided", "failure", "success", "pending")


@dataclass(frozen=True)
class Roles:
    """The roles of a log's columns. :class:`DecisionLog` documents each one."""

    decision: str
    outcome: str
    features: tuple[str, ...] = ()
    decider: str | None = None
    strata: tuple[str, ...] = ()
    weight: str | None = None
    accepted: tuple[str, ...] = ()
    refused: tuple[str, ...] = ()
    undecided: tuple[str, ...] = ()
    failure: tuple[str, ...] = ()
    success: tuple[str, ...] = ()
    pending: tuple[str, ...] = ()
    wanted: str | None = None
    groups: tuple[str, ...] = ()
    trial: str | None = None
    id: str | None = None
    categorical: tuple[str, ...] = ()
    decision_only: tuple[str, ...] = ()
    outcome_only: tuple[str, ...] = ()
    carried: tuple[str, ...] = ()
    splines: bool | None = None
    drop_incomplete: bool = False

    def __post_init__(self) -> None:
        for role in (*_COLUMN_LISTS, *_LABEL_LISTS, "categorical"):
            names = dict.fromkeys(str(name) for name in as_tuple(getattr(self, role)))
            object.__setattr__(self, role, tuple(names))
        self._require_plain_values()
        self._require_one_role_each()
        for name in self.categorical:
            if name not in self.modelled:
                raise unknown_name("feature", name, self.modelled)

    @property
    def modelled(self) -> tuple[str, ...]:
        """The columns that enter at least one of a model's equations."""
        return _distinct(*self.features, *self.strata, *self.groups, *self.one_sided)

    @property
    def one_sided(self) -> tuple[str, ...]:
        """The columns declared to belong to one equation only."""
        return (*self.decision_only, *self.outcome_only)

    @property
    def columns(self) -> tuple[str, ...]:
        """Every column that has a role."""
        singles = (getattr(self, role) for role in _SINGLE_COLUMNS)
        return _distinct(*singles, *self.modelled, *self.carried)

    @property
    def text_columns(self) -> tuple[str, ...]:
        """The columns to read as text, so that ``007`` and ``7`` stay apart."""
        labels = (self.decision, self.outcome, self.decider, self.trial, self.id)
        return _distinct(*labels, *self.categorical)

    def _require_plain_values(self) -> None:
        for role in _SINGLE_COLUMNS:
            name = getattr(self, role)
            if not isinstance(name, str) and (name is not None or role in ("decision", "outcome")):
                raise InputError(f"{flag(role)} takes the name of one column, not {name!r}.")
        if self.wanted is not None and not (isinstance(self.wanted, str) and self.wanted.strip()):
            raise InputError(
                f"--wanted is {self.wanted!r}. Give the event's name, such as 'weapon found'."
            )
        require_switch("drop_incomplete", self.drop_incomplete)
        if self.splines is not None:
            require_switch("splines", self.splines)

    def _require_one_role_each(self) -> None:
        shared = _distinct(*self.strata, *self.groups)
        names = [self.decision, self.outcome, self.decider, self.trial, self.id]
        names += [*_distinct(*self.features, *shared, *self.one_sided)]
        uses = Counter(name for name in names if name is not None)
        uses.update(set(self.decision_only) & set(self.outcome_only))
        uses.update(set(self.one_sided) & set(shared))
        uses.update({self.decision, self.outcome} & {self.weight, *self.carried})
        for name, count in uses.items():
            if count > 1:
                roles = [
                    flag("score" if role == "carried" else role)
                    for role in (*_SINGLE_COLUMNS, *_COLUMN_LISTS)
                    if name in as_tuple(getattr(self, role))
                ]
                raise InputError(
                    f"Column {name!r} is given as {' and as '.join(roles)}. Give it one role."
                )


def _distinct(*names: str | None) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for name in names if name is not None))
