"""The evaluations of a log's segments, side by side."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from selective_eval.core.messages import notify
from selective_eval.core.outputs import prepare_folder, write_csv, write_json, write_text
from selective_eval.core.records import Check
from selective_eval.evaluate.result import Evaluation
from selective_eval.log.cases import Ledger

OUTPUTS = ("curve.csv", "summary.json", "report.html")


@dataclass(frozen=True, eq=False, repr=False)
class Segments(Mapping[str, Evaluation]):
    """Each segment's :class:`Evaluation`, by its name. Made by :func:`evaluate_segments`.

    Attributes
    ----------
    by
        The column whose values make the segments.
    skipped
        For each segment that could not be evaluated, the reason.
    """

    by: str
    skipped: Mapping[str, str]
    _evaluations: Mapping[str, Evaluation]
    _cases: Mapping[str, int]
    _ledger: Ledger

    def __getitem__(self, name: str) -> Evaluation:
        return self._evaluations[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._evaluations)

    def __len__(self) -> int:
        return len(self._evaluations)

    def __repr__(self) -> str:
        from selective_eval.report.segments import segments_text

        return segments_text(self)

    @property
    def curve(self) -> pd.DataFrame:
        """Every segment's :attr:`Evaluation.curve`, with a column ``segment``."""
        curves = [evaluation.curve.assign(segment=name) for name, evaluation in self.items()]
        return pd.concat(curves, ignore_index=True)

    @property
    def converged(self) -> bool:
        """Whether the sampler converged in every segment."""
        return all(evaluation.converged for evaluation in self.values())

    @property
    def checks(self) -> tuple[Check, ...]:
        """Every check, with its ``segment`` among the details. A skipped segment fails one."""
        skipped = (
            Check("segment", "fail", f"{name!r} was not evaluated. {reason}", {"segment": name})
            for name, reason in self.skipped.items()
        )
        within = (
            replace(check, details={**check.details, "segment": name})
            for name, evaluation in self.items()
            for check in evaluation.checks
        )
        return (*skipped, *within)

    def summary(self) -> dict[str, Any]:
        """Give the contents of ``summary.json``."""
        segments = {
            name: {
                "cases": self._cases[name],
                "folder": folder,
                "converged": self[name].converged,
                "verdicts": [asdict(verdict) for verdict in self[name].verdicts.values()],
            }
            for name, folder in self._folders.items()
        }
        return {
            "by": self.by,
            "converged": self.converged,
            "checks": [asdict(check) for check in self.checks],
            "segments": segments,
            "skipped": {n: {"cases": self._cases[n], "reason": r} for n, r in self.skipped.items()},
            "rows_read": self._ledger.rows_read,
            "left_out": self._ledger.left_out,
            "notices": self._ledger.notices,
        }

    def write(self, folder: str | Path) -> Path:
        """Write each segment's files under ``segments/``, and an overview of them all."""
        from selective_eval.report.segments import segments_page

        folder = prepare_folder(folder, OUTPUTS)
        # All the fits go first, so that nothing that fails afterwards can cost one.
        for name, place in self._folders.items():
            self[name].save(folder / place / "evaluation.nc")
        for name, place in self._folders.items():
            self[name]._write_readable(folder / place)
        write_csv(folder / "curve.csv", self.curve)
        write_json(folder / "summary.json", self.summary())
        write_text(folder / "report.html", segments_page(self))
        for path in {folder / "evaluation.nc", *(folder / "segments").iterdir()}:
            is_ours = path.relative_to(folder).as_posix() in self._folders.values()
            notify(f"{path} is from an earlier run.", path.exists() and not is_ours)
        return folder

    @property
    def _folders(self) -> dict[str, str]:
        """Numbers keep apart the names that are alike once made safe for a file system."""
        width = len(str(len(self)))
        return {
            name: f"segments/{k:0{width}}-{re.sub(r'[^A-Za-z0-9]+', '-', name)[:40]}".rstrip("-")
            for k, name in enumerate(self, start=1)
        }
