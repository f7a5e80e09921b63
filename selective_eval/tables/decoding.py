"""Turn text in any usual encoding into UTF-8 with plain line ends."""

import codecs
import re

from selective_eval.core.messages import InputError

# UTF-32 comes first, because its little-endian mark starts with that of UTF-16.
_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8",
}
_END_OF_FILE_MARK = b"\x1a"


def to_utf8(content: bytes, encoding: str | None, notices: list[str]) -> bytes:
    """Decode by the stated encoding, a byte-order mark, strict UTF-8, or else Windows-1252."""
    encoding = encoding or _evident_encoding(content)
    if encoding:
        content = _recode(content, encoding)
    elif _is_binary(content):
        raise _not_a_table()
    elif not _is_utf8(content):
        content = _from_windows(content)
        notices.append(
            "The file is not UTF-8, so it was read as Windows-1252. If accents look wrong, "
            "set --encoding."
        )
    if _is_binary(content):
        raise _not_a_table()
    if b"\0" in content:
        content = content.replace(b"\0", b"")
        notices.append("Ignored NUL characters, with which some exports pad their text.")
    # Files that were joined end to end carry a mark at each seam.
    content = content.replace(codecs.BOM_UTF8, b"").removesuffix(_END_OF_FILE_MARK)
    if b"\r" in content:
        content = content.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return content


def _is_binary(content: bytes) -> bool:
    """Text has no control characters to speak of, and no NUL in its first line."""
    top = content[:4096]
    controls = len(re.findall(rb"[\x02-\x08\x0e-\x19]", top))
    return b"\0" in top.partition(b"\n")[0] or controls > len(top) / 50 or top.startswith(b"%PDF")


def _not_a_table() -> InputError:
    return InputError(
        "This is not a table in a known format. Save it as CSV, Excel, Parquet, Stata, SAS, "
        "SPSS or JSON Lines. If it is text, set --encoding."
    )


def _evident_encoding(content: bytes) -> str | None:
    for mark, encoding in _BYTE_ORDER_MARKS.items():
        if content.startswith(mark):
            return encoding
    even, odd = content[0:400:2], content[1:400:2]
    for high, low, encoding in ((odd, even, "utf-16-le"), (even, odd, "utf-16-be")):
        if high.count(0) > len(high) / 2 and 0 not in low:
            return encoding
    return None


def _is_utf8(content: bytes) -> bool:
    try:
        return content.isascii() or bool(content.decode("utf-8"))
    except UnicodeDecodeError:
        return False


def _from_windows(content: bytes) -> bytes:
    # One decider spelt in two encodings would silently become two.
    if not content.decode("utf-8", errors="ignore").isascii():
        raise InputError(
            "The file is only partly UTF-8: it mixes encodings, or uses another one. "
            "Save it again as UTF-8, or set --encoding, as in --encoding cp1252."
        )
    return _recode(content, "cp1252")


def _recode(content: bytes, encoding: str) -> bytes:
    try:
        return content.decode(encoding).encode("utf-8")
    except UnicodeError as error:
        line = content.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise InputError(
            f"Line {line:,} is not valid {encoding} text. Name the file's encoding with "
            "--encoding, as in --encoding cp1250, or save it again as UTF-8."
        ) from error
