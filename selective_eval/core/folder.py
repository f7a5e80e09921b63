"""A folder holds one run: one writer at a time, and all of a run's files arrive together."""

import filecmp
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import BaseFileLock, FileLock, SoftFileLock, Timeout

from selective_eval.core.messages import InputError, notify
from selective_eval.core.outputs import prepare_folder

# A file is ours if it has one of these names, and begins as we would have written it.
_SAVED = rb"\x89HDF(?s:.*?)selective_eval_format"
_RESULTS = {
    "report.html": rb'<!doctype html>\n(?:.*\n){5}<link rel="icon" href="data:,">\n<style>',
    "summary.json": rb'\{(?=(?s:.*?)\n  "converged": )(?s:.*?)\n  "checks": \[',
    "curve.csv": rb"policy,method,acceptance_rate,failure_rate,",
    "answers.csv": rb"question,policy,baseline,",
    "strategy.csv": rb"rule,column,test,value,or_blank,action",
    "values.csv": rb"policy,method,value,lower,upper",
    "imputed.csv": rb".*,labelled,failure_probability,lower,upper",
    "training.csv": rb".*,failed,sample_weight,labelled\n",
    "evaluation.nc": _SAVED,
    "ope.nc": _SAVED,
}
_BACKTESTS = {"backtest.csv": rb"policy,method,", "backtest_curves.csv": rb"policy,method,"}
_LOCK, _WORK, _UNFINISHED = ".selective-eval.lock", ".selective-eval.writing", ".unfinished"
_MARKER = ".selective-eval.in-use"


@contextmanager
def reserved(
    folder: str | Path, outputs: Iterable[str], inputs: Iterable[str | Path] = ()
) -> Iterator[Path]:
    """Prove, before any slow work, that a run can write to ``folder``, and keep other runs out."""
    outputs = list(outputs)
    folder = prepare_folder(folder, outputs, inputs)
    lock = _locked(folder)
    is_outermost = lock.lock_counter == 1
    try:
        _settle(folder)
        # The earlier run's files will go, so none of them may be an input.
        prepare_folder(folder, map(str, _earlier_files(folder, outputs)), inputs)
        _refuse_foreign_files(folder, map(Path, outputs))
        yield folder
    finally:
        if is_outermost:
            with suppress(OSError):  # Windows refuses, but there the library removes it.
                (folder / _LOCK).unlink()
        lock.release()


@contextmanager
def publishing(
    folder: str | Path, outputs: Iterable[str], saved: Path | None = None
) -> Iterator[Path]:
    """Give a place to write a run's files. Once all are there, they replace the earlier run's.

    ``saved`` is the fit from which the files are made, where they do not include one.
    """
    outputs = list(outputs)
    with reserved(folder, outputs) as folder:
        earlier = _earlier_files(folder, outputs)
        if saved:
            _refuse_another_fit(folder, earlier, saved)
            earlier = [path for path in earlier if path.suffix != ".nc"]
        stage = folder / _WORK / "new"
        try:
            yield prepare_folder(stage, ())
            _refuse_foreign_files(folder, _files_in(stage))
            _swap(folder, earlier)
        except BaseException:
            _keep_fits(folder, has_earlier_run=bool(earlier))
            raise
        finally:
            _settle(folder)
        if not saved and _RESULTS.keys() & outputs:
            _remove(folder / _UNFINISHED, _earlier_files(folder / _UNFINISHED, outputs))


def _locked(folder: Path) -> BaseFileLock:
    """Some network drives cannot lock. There a file keeps other runs out by its mere presence."""
    for kind, name in ((FileLock, _LOCK), (SoftFileLock, _MARKER)):
        lock = kind(folder.resolve() / name, timeout=0, is_singleton=True)
        try:
            lock.acquire()
        except Timeout:
            raise InputError(
                f"Another run is writing to {folder}. Wait for it, or choose another --out. "
                f"If no run is left, delete {folder / name}."
            ) from None
        except OSError as error:
            reason = error.strerror
        else:
            if name == _MARKER and lock.lock_counter == 1:
                notify(f"{folder} cannot be locked, so the file {name} keeps other runs out.")
            return lock
    raise InputError(f"Cannot lock the folder {folder}: {reason}. Choose another with --out.")


def _earlier_files(folder: Path, outputs: Iterable[str]) -> list[Path]:
    """The files that an earlier run left, the report first. A backtest's stand apart."""
    names = _BACKTESTS if _BACKTESTS.keys() & outputs else _RESULTS
    places = [folder, *sorted(folder.glob("segments/[0-9]*/"))]
    paths = (place / name for place in places for name in names)
    return [path.relative_to(folder) for path in paths if _is_ours(path)]


def _is_ours(path: Path) -> bool:
    try:
        content = path.read_bytes() if path.is_file() else None
    except OSError:
        return False
    return content is not None and bool(re.match((_RESULTS | _BACKTESTS)[path.name], content))


def _refuse_foreign_files(folder: Path, outputs: Iterable[Path]) -> None:
    for path in (folder / name for name in outputs):
        if path.exists() and path.stat().st_size and not _is_ours(path):
            raise InputError(
                f"{path} was not written by selective-eval, or has been changed since, and would "
                "be overwritten. Move it, or choose another --out."
            )


def _refuse_another_fit(folder: Path, earlier: list[Path], saved: Path) -> None:
    for path in (folder / name for name in earlier if name.suffix == ".nc"):
        if path.parent != folder or not filecmp.cmp(path, saved, shallow=False):
            raise InputError(
                f"{folder} holds another run, {path}, which these pages would not describe. "
                "Choose another --out, or remove that run."
            )


def _swap(folder: Path, earlier: list[Path]) -> None:
    """Move the earlier files out, and mark the new ones as due. :func:`_settle` moves those in."""
    work = folder / _WORK
    stale = [path.as_posix() for path in earlier if not (work / "new" / path).exists()]
    in_the_way = [path for path in _files_in(work / "new") if (folder / path).is_file()]
    try:
        _move(folder, work / "earlier", dict.fromkeys([*earlier, *in_the_way]))
        (work / "new").rename(work / "due")
    except OSError as error:
        raise InputError(
            f"Cannot replace {error.filename}: {error.strerror}. Close any program that has it "
            "open, or choose another --out. The earlier run is unchanged."
        ) from error
    more = f" and {len(stale) - 3:,} more" * (len(stale) > 3)
    notify(f"Removed the earlier run's {', '.join(stale[:3])}{more}.", bool(stale))


def _settle(folder: Path) -> None:
    """Finish a swap or undo it, also one that a crash cut short. Two runs never mix."""
    work = folder / _WORK
    # Once "new" has become "due", the earlier run is over, whatever a crash has left of it.
    is_undone = (work / "new").is_dir() and not (work / "due").is_dir()
    source = work / ("earlier" if is_undone else "due")
    # The swap cleared these places, so a file in one of them is newer.
    names = [path for path in _files_in(source) if not (folder / path).is_file()]
    try:
        _move(source, folder, sorted(names, key=lambda path: path.suffix == ".html"))
    except OSError as error:
        raise InputError(
            f"Cannot move files into {folder}: {error.strerror}. They are safe in {source}."
        ) from error
    shutil.rmtree(work, ignore_errors=True)


def _keep_fits(folder: Path, has_earlier_run: bool) -> None:
    """A finished fit outlives a failure, but does not displace a whole earlier run."""
    stage = folder / _WORK / "new"
    fits = [path for path in _files_in(stage) if path.suffix == ".nc"]
    is_free = not has_earlier_run and not any((folder / path).exists() for path in fits)
    place = folder if is_free else folder / _UNFINISHED
    if fits:
        _move(stage, place, fits)
        notify(f"The fit is kept in {place / fits[0]}. `selective-eval report` writes its pages.")


def _files_in(folder: Path) -> list[Path]:
    return sorted(path.relative_to(folder) for path in folder.rglob("*") if path.is_file())


def _move(source: Path, target: Path, names: Iterable[Path]) -> None:
    for name in names:
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        (source / name).replace(target / name)
        _remove_empty_folders(source, name)


def _remove(folder: Path, names: Iterable[Path]) -> None:
    for name in names:
        (folder / name).unlink()
        _remove_empty_folders(folder.parent, folder.name / name)


def _remove_empty_folders(root: Path, name: Path) -> None:
    with suppress(OSError):
        for parent in name.parents[:-1]:
            (root / parent).rmdir()
