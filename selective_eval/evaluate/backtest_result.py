"""The result of a backtest."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from selective_eval.core.outputs import prepare_folder, write_csv
from selective_eval.simulate.scoring import accuracy

OUTPUTS = ("backtest.csv", "backtest_curves.csv")


@dataclass(frozen=True, eq=False, repr=False)
class Backtest:
    """How each method did on simulated logs whose hidden outcomes are known.

    Attributes
    ----------
    level
        The coverage that the intervals claim.
    design
        The rows used and the simulated deciders.
    """

    _curves: pd.DataFrame
    level: float
    design: Mapping[str, Any]

    @property
    def curves(self) -> pd.DataFrame:
        """Every repeat's curve, beside the truth."""
        return self._curves.copy()

    @property
    def table(self) -> pd.DataFrame:
        """Each method's error, bias, coverage, width and interval score, for each policy."""
        table = accuracy(self._curves, ["policy", "method"], self.level)
        stuck = self._curves[self._curves["note"].str.contains("did not converge")]
        counts = stuck.groupby("method")["repeat"].nunique()
        return table.assign(unconverged=table["method"].map(counts).fillna(0).astype(int))

    def write(self, folder: str | Path) -> Path:
        """Write ``backtest.csv`` and ``backtest_curves.csv``."""
        folder = prepare_folder(folder, OUTPUTS)
        for name, table in zip(OUTPUTS, (self.table, self._curves), strict=True):
            write_csv(folder / name, table)
        return folder

    def __repr__(self) -> str:
        design = self.design
        return (
            f"Backtest on {design['rows']:,} labelled rows of {design['rows_read']:,}: "
            f"{design['repeats']} logs, each with {design['deciders']} {design['kind']} deciders.\n"
            f"Coverage should be near {self.level:g}. A negative bias understates failures.\n"
            + self.table.to_string(index=False, float_format="{:.4f}".format, na_rep="")
        )
