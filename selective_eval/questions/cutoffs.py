"""Where should the cut-off be? Keeping today's decisions is always a candidate."""

import numpy as np
import pandas as pd

from selective_eval.core import Bools, Floats
from selective_eval.questions.question import Measured


def choose_cutoffs(
    table: pd.DataFrame, scenarios: Floats | None, trusted: Bools, assumed: bool
) -> dict[str, int]:
    """Pick, by position, from one policy's profit curve, whose last cut-off is today's.

    Parameters
    ----------
    scenarios
        The expected profit of each cut-off under each assumption, if any are swept.
    trusted
        The cut-offs whose figures no check puts in doubt.
    assumed
        Whether the answer rests on those assumptions. If so, minimax regret decides, not profit.
    """
    profit, extra = (table[table["quantity"] == name] for name in ("profit", "extra_profit"))
    shortfall = -profit["estimate"].to_numpy()
    chosen = {"best": _least(shortfall)}
    if scenarios is not None:
        chosen["least-regret"] = _least(regrets(scenarios))
        shortfall = regrets(scenarios) if assumed else shortfall
    clearly_gains = trusted & (extra["future_lower"].to_numpy() > 0)
    return chosen | {"recommended": _least(np.where(clearly_gains, shortfall, np.inf))}


def target_cutoffs(table: pd.DataFrame, target: float) -> dict[str, int]:
    """The loosest cut-off expected to meet a bad rate, and the loosest whose whole range does."""
    rows = table[(table["quantity"] == "bad_rate") & ~table["keeps_today"]]
    meeting = {
        name: np.flatnonzero(rows[column] <= target)
        for name, column in (("target", "estimate"), ("target-assured", "future_upper"))
    }
    return {name: int(places[-1]) for name, places in meeting.items() if len(places)}


def rows_at(table: pd.DataFrame, chosen: dict[str, int], scenarios: Floats | None) -> pd.DataFrame:
    """The curve's rows at each chosen cut-off, and at today's."""
    place, parts = table.groupby("quantity").cumcount(), []
    for name, position in (chosen | {"today": place.max()}).items():
        rows = table[place == position].copy()
        rows.insert(1, "subject", name)
        regret = np.nan if scenarios is None else regrets(scenarios)[position]
        rows.insert(rows.columns.get_loc("quantity"), "regret", regret)
        parts.append(rows)
    return pd.concat(parts, ignore_index=True)


def regrets(scenarios: Floats) -> Floats:
    """The most expected profit that each cut-off forgoes under any assumption."""
    return (scenarios.max(axis=0) - scenarios).max(axis=1).round(11)


def profit_by_scenario(measured: Measured, extrapolated: bool) -> Floats:
    """Average the profit at each assumed correlation, with shape (cut-offs, assumptions).

    If risk is ``extrapolated`` past an old strategy, each correlation gives two scenarios: the
    worst third and the best third of its draws, by the profit at the loosest cut-off.
    """
    profit, rho = measured.draws["profit"], measured.rho
    parts = [profit] if rho is None else [profit[:, rho == value] for value in np.unique(rho)]
    if extrapolated:
        thirds = []
        for part in parts:
            worst, _, best = np.array_split(part[:, np.argsort(part[-2])], 3, axis=1)
            thirds += [worst, best]
        parts = thirds
    return np.column_stack([part.mean(axis=1) for part in parts if part.size])


def _least(values: Floats) -> int:
    """The position of the smallest. A tie goes to the last, which is today's decisions."""
    return len(values) - 1 if values[-1] <= values.min() + 1e-10 else int(values.argmin())
