"""Read all that was learnt after the decision: outcomes, their times, proxies and losses."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from selective_eval.core import Bools, Floats, InputError, Ints, quoted
from selective_eval.log.entry import UNFOLLOWED, late_entrants
from selective_eval.log.follow_up import (
    AGE,
    PROXY_AGE,
    by_the_horizon,
    proxy_ages,
    require_horizon_reached,
)
from selective_eval.log.meanings import EVERY_OTHER, NEITHER, YES, Meaning, read_meanings
from selective_eval.log.money import read_losses
from selective_eval.log.periods import VINTAGE, calendar_periods
from selective_eval.log.roles import Roles
from selective_eval.log.times import rows_to_drop, with_times
from selective_eval.tables.frames import as_categories, truth_key

# The column of the cases that marks the accepted ones that never began.
NOT_TAKEN_UP = "(not taken up)"
_FEWEST_TO_CALIBRATE = 10
_WEAKEST_PROXY = 0.1  # sensitivity + specificity - 1
_CLEAR_AGREEMENT = 3.0  # standard errors of a correlation
# With this share of cases open, the proxies cannot all have been followed for the whole horizon.
_YOUNG_BOOK = 0.1


def failure_codes(column: pd.Series, roles: Roles) -> np.ndarray:
    """Code outcomes as ``YES`` for a failure, ``NO`` for a success, or ``NEITHER``."""
    cells = as_categories(column)
    labels = pd.Series(cells.cat.categories, dtype=object)
    is_quantity = len(labels) > 2 and pd.to_numeric(labels, errors="coerce").notna().all()
    binary = (
        " If it is an amount or a count: evaluate takes binary outcomes only, so make a 0/1 "
        "column that says whether each case failed."
    )
    return read_meanings(
        cells,
        Meaning("--failure", roles.failure),
        Meaning("--success", roles.success),
        Meaning("--pending", roles.pending),
        default_yes="0" if roles.wanted else "1",
        hint=binary if is_quantity else "",
    )


def like_the_outcome(
    column: pd.Series, outcome: Floats, roles: Roles, notices: list[str]
) -> Floats:
    """Read another column of outcomes as 1 for a failure, 0 for a success and NaN for neither.

    Where 0 is the outcome's failure, a 0/1 column could run either way. The cases with both decide.
    """
    values, cells = _as_outcomes(_codes_like_the_outcome(column, roles)), as_categories(column)
    if "0" not in map(truth_key, cells[values == 1].unique()):
        return values
    agreement = _agreement(values, outcome)
    if agreement < -_CLEAR_AGREEMENT:
        notices.append(f"In {column.name!r} 1 is the failure, unlike in {roles.outcome!r}.")
        return 1 - values
    if agreement < _CLEAR_AGREEMENT and not roles.wanted:
        raise InputError(
            f"In {roles.outcome!r} 0 is the failure, and too few cases with both show whether that "
            f"is so in {column.name!r} too. Code both columns as 1 for a failure."
        )
    return values


def _agreement(first: Floats, second: Floats) -> float:
    """The correlation of two columns where both are known, in standard errors."""
    both = pd.DataFrame({"first": first, "second": second}).dropna()
    return float(np.nan_to_num(both.corr().iloc[0, 1]) * np.sqrt(len(both)))


def _codes_like_the_outcome(column: pd.Series, roles: Roles) -> np.ndarray:
    """It may use some of the outcome's labels, or else 0 and 1."""
    found = {truth_key(label) for label in as_categories(column).cat.categories}
    failure, success, pending = (
        tuple(label for label in labels if truth_key(label) in {*found, EVERY_OTHER})
        for labels in (roles.failure, roles.success, roles.pending)
    )
    if not {*failure, *success} - {EVERY_OTHER}:
        failure, success = ("0" if roles.wanted else "1",), (EVERY_OTHER,)
        failure = tuple(found.intersection(failure))
        if strange := sorted(found - {"0", "1", *map(truth_key, pending)}):
            raise InputError(
                f"Column {column.name!r} holds {quoted(strange)}. Code it as {roles.outcome!r} is "
                "coded, or as 1 for a failure and 0 for a success."
            )
    return failure_codes(column, replace(roles, failure=failure, success=success, pending=pending))


def untimed_rows(
    table: pd.DataFrame, seen: Bools, roles: Roles, order: str | None
) -> dict[str, Ints]:
    """The positions of the rows with missing or impossible times, by reason."""
    began, rows, outcome = _those_that_began(table, seen, roles)
    found = rows_to_drop(rows, 1 - outcome if roles.wanted else outcome, roles, order)
    return {reason: np.flatnonzero(began)[own] for reason, own in found.items()}


def read_outcomes(
    table: pd.DataFrame,
    seen: Bools,
    roles: Roles,
    order: str | None,
    notices: list[str],
    to_learn_from: bool = True,
) -> dict[str, Any]:
    """Give the cases' outcome columns. Of a row that is not ``seen``, only the proxy is read.

    Cases ``to_learn_from`` must have both outcomes, and some must have reached any horizon.
    """
    began, rows, outcome = _those_that_began(table, seen, roles)
    known, late = {}, np.zeros(len(rows), dtype=bool)
    if roles.horizon is not None:
        rows = with_times(rows, 1 - outcome if roles.wanted else outcome, roles, order, notices)
        outcome, known[AGE] = by_the_horizon(rows, outcome, roles, notices, to_learn_from)
        had_event = (outcome == (not roles.wanted)).to_numpy()
        if to_learn_from:
            late = late_entrants(rows, had_event, known[AGE], roles, notices)
    if roles.start:
        known[VINTAGE] = calendar_periods(rows[roles.start])
    if roles.loss_amount:
        known[roles.loss_amount] = read_losses(
            rows[roles.loss_amount], rows[roles.exposure], outcome, notices
        )
    known[roles.outcome] = outcome
    if late.any():
        known = {name: x if name == VINTAGE else x.mask(late) for name, x in known.items()}
        known[UNFOLLOWED] = pd.Series(late, rows.index, dtype=float)
    if to_learn_from:
        _require_both_outcomes(known[roles.outcome], roles)
    places = np.where(began, np.cumsum(began) - 1, -1)
    columns = {name: part.array.take(places, allow_fill=True) for name, part in known.items()}
    if roles.not_taken_up:
        columns[NOT_TAKEN_UP] = (seen & ~began).astype(float)
    if roles.proxy:
        proxies = like_the_outcome(
            table[roles.proxy], np.asarray(columns[roles.outcome]), roles, notices
        )
        columns[roles.proxy] = proxies
    if roles.proxy_age:
        columns[PROXY_AGE] = proxy_ages(table, ~np.isnan(proxies), roles, notices).to_numpy()
    return columns


def require_sound_outcomes(cases: pd.DataFrame, roles: Roles) -> None:
    """Refuse cleaned cases from which the horizon, the proxy or the losses cannot be learnt."""
    if roles.horizon is not None:
        require_horizon_reached(cases[AGE], roles)
    if roles.proxy:
        _require_usable_proxy(cases, roles)
    if (
        roles.loss_amount
        and (cases[roles.exposure][cases[roles.loss_amount].notna()] > 0).sum() < 2
    ):
        raise InputError(
            f"Fewer than two failures have a loss in {roles.loss_amount!r}, so the lost share "
            "cannot be learnt. Fill it in, or leave out --loss-amount."
        )


def _those_that_began(
    table: pd.DataFrame, seen: Bools, roles: Roles
) -> tuple[Bools, pd.DataFrame, pd.Series]:
    """Mark the ``seen`` cases that were taken up, and give their rows and their outcomes."""
    began = seen & ~_not_taken_up(table[roles.outcome], roles)
    rows = table[began]
    return (
        began,
        rows,
        pd.Series(_as_outcomes(failure_codes(rows[roles.outcome], roles)), rows.index),
    )


def _as_outcomes(codes: np.ndarray) -> Floats:
    return np.where(codes == NEITHER, np.nan, codes)


def _not_taken_up(column: pd.Series, roles: Roles) -> Bools:
    if not roles.not_taken_up:
        return np.zeros(len(column), dtype=bool)
    unused = Meaning("--not-taken-up", roles.not_taken_up)
    others = Meaning("--success", (EVERY_OTHER,)), Meaning("--pending", ())
    return read_meanings(column, unused, *others) == YES


def _require_both_outcomes(outcome: pd.Series, roles: Roles) -> None:
    flags = "--failure" if roles.horizon is None else "--failure and --horizon"
    for code, kind in ((1, "failures"), (0, "successes")):
        if not (outcome == code).any():
            raise InputError(
                f"Column {roles.outcome!r} has no {kind} among {len(outcome):,} accepted cases, so "
                f"risk cannot be learnt. Check {flags}, and fill any blank that means 'no'."
            )


def _require_usable_proxy(cases: pd.DataFrame, roles: Roles) -> None:
    name, stated = roles.proxy, (roles.proxy_sensitivity, roles.proxy_specificity)
    if cases[name][(cases[roles.decision] == 0) & cases[roles.outcome].isna()].isna().all():
        raise InputError(f"The proxy {name!r} is blank for every refused case. Leave out --proxy.")
    both = cases[[roles.outcome, name]].dropna()
    is_right, failed = both[roles.outcome] == both[name], both[roles.outcome] == 1
    agreements, rates = {"failures": is_right[failed], "successes": is_right[~failed]}, []
    for rate, (kind, agrees) in zip(stated, agreements.items(), strict=True):
        if rate is None and len(agrees) < _FEWEST_TO_CALIBRATE:
            raise InputError(
                f"The proxy {name!r} cannot be calibrated: {len(agrees)} known {kind} have one, "
                f"and it takes {_FEWEST_TO_CALIBRATE}. Fill it in for accepted cases too, or state "
                "its accuracy with --proxy-sensitivity and --proxy-specificity."
            )
        assumed = rate or agrees.mean()
        observed = agrees.mean() if len(agrees) >= _FEWEST_TO_CALIBRATE else rate
        rates.append((assumed, observed))
    # A stated accuracy does not excuse a column that the known outcomes show to be reversed.
    for sensitivity, specificity in zip(*rates, strict=True):
        if sensitivity + specificity - 1 < _WEAKEST_PROXY:
            raise InputError(
                f"The proxy {name!r} marks {sensitivity:.0%} of failures and {1 - specificity:.0%} "
                f"of successes, so it cannot tell them apart. Code it as {roles.outcome!r} is, or "
                "leave out --proxy."
            )
    if roles.horizon and not roles.proxy_age and stated[bool(roles.wanted)]:
        _require_mature_book(cases, roles)


def _require_mature_book(cases: pd.DataFrame, roles: Roles) -> None:
    """An estimated accuracy reflects the proxies' short follow-up, and a stated one does not."""
    share = cases[roles.outcome][cases[AGE].notna()].isna().mean()
    if share > _YOUNG_BOOK:
        raise InputError(
            f"{share:.0%} of the accepted cases are still open, so {roles.proxy!r} does not cover "
            "the whole horizon for every case, and is less accurate than stated. Give the time "
            "that it covers for each case with --proxy-age."
        )
