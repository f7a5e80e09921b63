"""Load a file's bytes, unpack them, and tell their format from their content."""

import bz2
import gzip
import hashlib
import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from selective_eval.core.messages import InputError, quoted
from selective_eval.tables import limits

_CHUNK_BYTES = 1 << 22
_ZIP = b"PK\x03\x04"
_COMPRESSORS: dict[bytes, Callable[..., Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9]1AY": bz2.open,
    rb"\xfd7zXZ": lzma.open,
}
_SIGNATURES = {
    rb"PK\x03\x04|\xd0\xcf\x11\xe0": "workbook",
    rb"PAR1[\x00-\x1f]": "parquet",
    rb"<stata_dta>|[\x66-\x73][\x01\x02]\x01\x00": "stata",
    rb"\$FL[23]@": "spss",
    rb"\x00{12}\xc2\xea\x81\x60": "sas",
    rb"HEADER RECORD\*{7}LIB": "sas-transport",
}
_WORKBOOK_PARTS = {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}
_TABLE_SUFFIXES = re.compile(r"\.(csv|tsv|parquet|xls[xmb]?|ods|dta|jsonl|sav|sas7bdat|xpt)$", re.I)
# zipfile raises RuntimeError for a password, and its subclass for an unknown compression method.
_DAMAGE = (OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error, lzma.LZMAError)


@dataclass(frozen=True)
class Source:
    """A file's unpacked content, its format, and the digest of the file as it is on disk."""

    content: bytes
    format: str
    sha256: str


def load(path: Path, notices: list[str]) -> Source:
    """Read and unpack ``path``. Suffixes are often wrong, so the content decides the format."""
    stored = _read_bytes(path)
    try:
        content = _unpack(stored, notices)
    except _DAMAGE as error:
        raise InputError(
            f"The file cannot be unpacked: it is damaged, cut short or has a password ({error}). "
            "Copy it again, or unpack it yourself."
        ) from error
    formats = (name for signature, name in _SIGNATURES.items() if re.match(signature, content))
    return Source(content, next(formats, "text"), hashlib.sha256(stored).hexdigest())


def _read_bytes(path: Path) -> bytes:
    try:
        if path.is_dir():
            raise InputError("This is a folder. Name a file in it.")
        limits.check_bytes(path.stat().st_size)
        with path.open("rb") as stream:
            # A pipe has no size to check beforehand.
            content = stream.read() if path.is_file() else stream.read(limits.MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    limits.check_bytes(len(content))
    return content


def _unpack(stored: bytes, notices: list[str]) -> bytes:
    content = stored
    if content.startswith(_ZIP):
        content = _unzip(content, notices)
    for signature, open_packed in _COMPRESSORS.items():
        if re.match(signature, content):
            content = _decompress(content, open_packed)
    if content is not stored and content.startswith(_ZIP):
        content = _unzip(content, notices)  # A packed workbook is itself an archive to measure.
    return content


def _decompress(packed: bytes, open_packed: Callable[..., Any]) -> bytes:
    # These formats do not state their size reliably, so a first pass measures and keeps nothing.
    with open_packed(io.BytesIO(packed)) as stream:
        while stream.read(_CHUNK_BYTES):
            limits.check_bytes(stream.tell())
    with open_packed(io.BytesIO(packed)) as stream:
        return stream.read()


def _unzip(packed: bytes, notices: list[str]) -> bytes:
    with zipfile.ZipFile(io.BytesIO(packed)) as archive:
        limits.check_bytes(sum(member.file_size for member in archive.infolist()))
        if _WORKBOOK_PARTS & set(archive.namelist()):
            return packed
        files = [name for name in archive.namelist() if not _is_clutter(name)]
        tables = [name for name in files if _TABLE_SUFFIXES.search(name)] or files
        if len(tables) != 1:
            raise InputError(
                f"The archive must hold one table, but holds {quoted(tables) or 'none'}. "
                "Unpack it and name the file to read."
            )
        if len(files) > 1:
            notices.append(f"Read {tables[0]!r}, the only table in the archive.")
        return archive.read(tables[0])


def _is_clutter(name: str) -> bool:
    return name.endswith("/") or name.startswith("__MACOSX") or PurePosixPath(name).name[:1] == "."
