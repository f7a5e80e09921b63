"""Match the column names that a user typed to those in a file."""

import unicodedata
from collections.abc import Iterable, Sequence

_INVISIBLE = dict.fromkeys(map(ord, "\ufeff\u200b\u200e\u200f"))


def tidy(name: str) -> str:
    """Remove stray spaces, line breaks and invisible marks, and compose accents."""
    return " ".join(unicodedata.normalize("NFC", name).translate(_INVISIBLE).split())


def folded(name: str) -> str:
    """Return the form in which two spellings of one name are equal."""
    return tidy(name).casefold()


def count_present(names: Iterable[str], header: Iterable[str]) -> int:
    """Count the ``names`` that ``header`` holds."""
    wanted = {folded(name) for name in names}
    return len(wanted.intersection(map(folded, header))) if wanted else 0


def positions_of(name: str, header: Sequence[str]) -> list[int]:
    """Find ``name`` exactly or, failing that, ignoring stray spaces and then case."""
    for form in (tidy, folded):
        wanted = form(name)
        found = [position for position, cell in enumerate(header) if form(cell) == wanted]
        if found:
            return found
    return []
