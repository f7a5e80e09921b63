"""Read exposures and losses, and refuse those that seem to be in the wrong units or sign."""

import numpy as np
import pandas as pd

from selective_eval.core import Bools, InputError
from selective_eval.tables.frames import as_numbers, as_quantities, require_filled, rows_where

# The share of zero exposures may be this much higher among the refused than among the accepted.
_MOST_EXCESS_ZEROS = 0.1
# Limits on loss / exposure. Fees can take it above 1, but not this far.
_LARGEST_MEDIAN_SHARE, _LARGEST_SHARE, _LEAST_95TH_PERCENTILE = 1.5, 3.0, 0.02


def read_exposures(column: pd.Series, accepted: Bools) -> pd.Series:
    """Read the amount lent, or asked for."""
    exposure = as_quantities(column)
    require_filled(
        exposure, "Give it for every case. For a refused one, give the amount asked for."
    )
    if (exposure < 0).any() or not exposure.any():
        raise InputError(
            f"The exposure {column.name!r} is {exposure.min():g} in "
            f"{rows_where(exposure == exposure.min())}. Give it as a positive amount."
        )
    zeros = exposure == 0
    if zeros[~accepted].mean() > zeros[accepted].mean() + _MOST_EXCESS_ZEROS:
        raise InputError(
            f"The exposure {column.name!r} is 0 in {zeros[~accepted].sum():,} of the "
            f"{(~accepted).sum():,} refused cases, as an amount paid out would be. Accepting them "
            "would then risk nothing. Give the amount applied for."
        )
    return exposure


def read_losses(
    given: pd.Series, exposure: pd.Series, outcome: pd.Series, notices: list[str]
) -> pd.Series:
    """Read the failures' losses. A blank one stays blank, and is imputed as a refused case's is."""
    name, given, exposure = given.name, as_numbers(given), as_numbers(exposure)
    loss = given.where(outcome == 1)
    lost = loss.notna() & (loss != 0) & (exposure > 0)
    if lost.any():
        _require_amounts(loss[lost], exposure[lost], exposure.max())
    unusual = {
        "above the exposure, as fees can make it": loss > exposure * (1 + 1e-9),
        "below 0, as recoveries can make it": loss < 0,
    }
    notices += [
        f"The loss {name!r} is {how}, in {rows_where(rows)}. It counts as it is."
        for how, rows in unusual.items()
        if rows.any()
    ]
    if unused := ((given > 0) & (outcome != 1)).sum():
        notices.append(
            f"{unused:,} cases have a loss in {name!r} but no failure. It is not counted."
        )
    if gaps := ((outcome == 1) & loss.isna()).sum():
        notices.append(f"{gaps:,} failures have no loss in {name!r}. Their loss is imputed.")
    return loss


def _require_amounts(loss: pd.Series, exposure: pd.Series, largest: float) -> None:
    shares, about = loss / exposure.to_numpy(), f"The loss {loss.name!r}"
    if shares.median() < 0:
        raise InputError(
            f"{about} is negative in {rows_where(loss < 0)}, which is most failures. Give a loss "
            "as a positive amount."
        )
    typical = (
        f"it is typically {loss.median():,.6g}, and {exposure.name!r} {exposure.median():,.6g}"
    )
    if form := _as_a_share(loss, exposure):
        raise InputError(
            f"{about} looks like {form} of the exposure, and not an amount: {typical}. Multiply it "
            "out to the amount lost. If it is one already, give both columns in smaller units."
        )
    is_above = shares.median() > _LARGEST_MEDIAN_SHARE
    if is_above or shares.quantile(0.95) < _LEAST_95TH_PERCENTILE:
        raise InputError(
            f"{about} is {'above' if is_above else 'far below'} the exposure {exposure.name!r} in "
            f"most failures: {typical}. Give both in the same units."
        )
    if (extreme := (shares.abs() > _LARGEST_SHARE) & (loss.abs() > largest)).any():
        raise InputError(
            f"{about} is far beyond the exposure {exposure.name!r} in {rows_where(extreme)}: "
            f"{loss[extreme].iloc[0]:,.10g} of {exposure[extreme.to_numpy()].iloc[0]:,.10g}. "
            "Correct it or, if it is a code, declare it with --missing."
        )


def _as_a_share(loss: pd.Series, exposure: pd.Series) -> str | None:
    """Amounts grow with the exposure. Shares stop at about 1 or 100, whatever was lent."""
    sizes, amounts = exposure.to_numpy(), loss.to_numpy()
    table = pd.DataFrame({"size": sizes, "amount": amounts, "share": amounts / sizes})
    correlation, significant = table.corr("spearman")["size"].fillna(0), 3 / np.sqrt(len(table))
    if correlation["amount"] > max(-correlation["share"], significant):
        return None
    ignores_size = correlation["amount"] < significant < -correlation["share"]
    for form, whole in (("a share", 1), ("a percentage", 100)):
        is_capped = loss.quantile(0.9) <= 1.1 * whole and loss.max() > whole / 20
        is_out_of_scale = np.median(sizes) > 2 * whole or (amounts > sizes).mean() > 0.25
        if is_capped and (is_out_of_scale or ignores_size):
            return form
    return None
