"""What the user is told: the one error that bad input raises, and notices."""

import sys
from collections.abc import Iterable, Sequence
from difflib import get_close_matches


class InputError(ValueError):
    """The data, a file or an option cannot be used. The message names the cause and the remedy."""


class MissingColumnError(InputError):
    """A column that was asked for by ``name`` is not in a file's ``header``."""

    header: Sequence[str] = ()
    name = ""


def quoted(values: Iterable[object], limit: int = 8) -> str:
    """List values for a message, and count those past ``limit``."""
    texts = [repr(str(value)) for value in values]
    more = f" and {len(texts) - limit:,} more" if len(texts) > limit else ""
    return ", ".join(texts[:limit]) + more


def nearest_name(name: object, choices: Iterable[str]) -> str | None:
    """The choice that a misspelt name most resembles, if any."""
    by_folded = {choice.casefold(): choice for choice in choices}
    return next(map(by_folded.get, get_close_matches(str(name).casefold(), by_folded, n=1)), None)


def unknown_name(kind: str, name: object, known: Iterable[object]) -> InputError:
    """Build the error for a misspelt column, method or key, with the nearest match."""
    choices = [str(choice) for choice in known]
    hint = f" Did you mean {nearest!r}?" if (nearest := nearest_name(name, choices)) else ""
    return InputError(f"There is no {kind} {str(name)!r}.{hint} Choose from {quoted(choices, 20)}.")


def notify(message: str, enabled: bool = True) -> None:
    """Print one line of progress, or a notice."""
    if enabled:
        print(message, file=sys.stderr, flush=True)
