"""Read SAS and SPSS files with pyreadstat, since pandas misreads a transport file's zeros."""

import codecs
import io
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from selective_eval.core import InputError
from selective_eval.tables import limits
from selective_eval.tables.raw import RawColumn, RawTable, cell_text
from selective_eval.tables.typed_formats import (
    as_input_error,
    column_from_series,
    names_to_read,
    partly_read,
)

_READERS = {"sas": "read_sas7bdat", "sas-transport": "read_xport", "spss": "read_sav"}
_TRANSPORT_RECORD_BYTES = 80
_DAY = 86_400


def _moments(counts: pd.Series, origin: str = "1960-01-01", seconds: int = 1) -> pd.Series:
    milliseconds = (counts.to_numpy() * seconds * 1e3).round().astype("timedelta64[ms]")
    return pd.Series(np.datetime64(origin) + milliseconds, counts.index)


def _clock_times(seconds: pd.Series) -> pd.Series:
    """As a text file would have them, with the hours running on past 24."""
    return seconds.round(6).map(
        lambda count: f"{count // 3600:.0f}:{count // 60 % 60:02.0f}:{count % 60:09.6f}", "ignore"
    )


# Both programs store every time as a number, and only its display format says what it counts.
_SAS_TIMES: dict[str, Callable] = {
    "DATE|(DDMMYY|MMDDYY|YYMMDD|MMYY|YYMM|YYQR?)[BCDNPS]?|MONYY|YYMON|MONNAME|MONTH|QTRR?|YEAR|DAY"
    "|DOWNAME|WEEK(DAY|DATE|DATX|[UVW])|WORDDAT[EX]|JULIAN|JULDAY|(E|B|IS)8601DA|NLDATE[A-Z]*"
    "|EURDF(DD|DE|MY|WDX|WKX)": partial(_moments, seconds=_DAY),
    "DATETIME|DATEAMPM|MDYAMPM|DT(DATE|MONYY|WKDATX|YEAR|YYQC)|(E|B|IS)8601D[NTXZ]|NLDATM[A-Z]*"
    "|EURDFDT": _moments,
    "TIME|TIMEAMPM|HHMM|HOUR|MMSS|(E|B|IS)8601(T[MXZ]|LZ)|NLTIM(E|AP)": _clock_times,
    "TOD": lambda seconds: _clock_times(seconds % _DAY),
}
_SPSS_TIMES: dict[str, Callable] = {
    "[AEJS]?DATE|QYR|MOYR|WKYR|DATETIME|YMDHMS": partial(_moments, origin="1582-10-14"),
    "[DM]?TIME": _clock_times,
}


def read_sas_or_spss(
    content: bytes, file_format: str, encoding: str | None, needed: Sequence[str] | None
) -> RawTable:
    """Read the needed columns, or all, with their value labels and declared missing codes."""
    if file_format == "sas-transport" and len(content) % _TRANSPORT_RECORD_BYTES:
        # The format has no row count, so pyreadstat would return the rows that are left.
        raise InputError("This SAS transport file was cut short. Copy or export it again.")
    read = partial(_reader(file_format), encoding=encoding and _iconv_name(encoding))
    with as_input_error("SPSS" if file_format == "spss" else "SAS"):
        _, about = read(io.BytesIO(content), metadataonly=True)
        header = about.column_names
        names = names_to_read(header, needed) or header[:1]
        limits.check_shape(about.number_rows or 0, len(names))
        options = {} if file_format == "sas-transport" else {"user_missing": True}
        # pyreadstat's own conversion wraps hours at 24, and leaves out months and quarters.
        frame, about = read(
            io.BytesIO(content),
            usecols=names,
            row_limit=limits.MAX_ROWS + 1,
            disable_datetime_conversion=True,
            **options,
        )
        times = _SPSS_TIMES if file_format == "spss" else _SAS_TIMES
        columns = {name: _column(frame[name], about, times) for name in names}
    limits.check_shape(len(frame), len(names), partly_read=True)
    return partly_read(header, columns, len(frame))


def _reader(file_format: str) -> Callable[..., Any]:
    try:
        import pyreadstat
    except ImportError:
        raise InputError(
            "Reading SAS and SPSS files needs pyreadstat. Run: pip install pyreadstat"
        ) from None
    return getattr(pyreadstat, _READERS[file_format])


def _iconv_name(encoding: str) -> str:
    """pyreadstat knows iconv's names for encodings, and users type Python's, such as latin-1."""
    name = codecs.lookup(encoding).name.removesuffix("-sig").replace("_", "-")
    return re.sub(r"^iso(?=\d)", "iso-", name).replace("mac-roman", "macintosh").upper()


def _column(cells: pd.Series, about: Any, times: Mapping[str, Callable]) -> RawColumn:
    declared = _is_declared_missing(cells, about.missing_ranges, about.missing_user_values)
    labels = about.variable_value_labels.get(cells.name, {})
    values, shown_as = cells.mask(declared).infer_objects(), about.original_variable_types
    for formats, convert in times.items():
        if re.fullmatch(rf"(?:{formats})[\d.]*", shown_as[cells.name] or "", re.I):
            values = convert(values.astype(float))
    column = replace(column_from_series(values), value_labels=labels)
    if not declared.any():
        return column
    # SAS writes its special missing values as .A, and pyreadstat gives the letter.
    prefix = "." if cells.name in about.missing_user_values else ""
    codes = (prefix + cells[declared].map(cell_text)).reindex(cells.index)
    return replace(column, missing_codes=pa.array(codes, pa.string(), from_pandas=True))


def _is_declared_missing(
    cells: pd.Series, spss_ranges: Mapping[Any, list], sas_letters: Mapping[Any, list]
) -> pd.Series:
    declared = cells.isin(sas_letters.get(cells.name, ()))
    for limit in spss_ranges.get(cells.name, ()):
        declared |= cells.between(limit["lo"], limit["hi"])
    return declared
