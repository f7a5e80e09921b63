"""Each limit admits a file that reaches it and refuses one that passes it."""

import gzip
import io
import tracemalloc
import zipfile

import pandas as pd
import pytest

from selective_eval.tables import limits

TABLE = pd.DataFrame({"a": [1, 2, 3], "b": [4, 5, 6]})
WRITERS = {
    "csv": lambda buffer: TABLE.to_csv(buffer, index=False),
    "parquet": TABLE.to_parquet,
    "stata": lambda buffer: TABLE.to_stata(buffer, write_index=False),
    "jsonl": lambda buffer: TABLE.to_json(buffer, orient="records", lines=True),
}


@pytest.mark.parametrize("form", WRITERS)
@pytest.mark.parametrize(("unit", "size"), [("rows", 3), ("columns", 2), ("cells", 6)])
def test_shape(read, refusal, monkeypatch, form, unit, size):
    WRITERS[form](buffer := io.BytesIO())
    monkeypatch.setattr(limits, f"MAX_{unit.upper()}", size)
    assert read(buffer.getvalue()).shape == (3, 2)
    monkeypatch.setattr(limits, f"MAX_{unit.upper()}", size - 1)
    has = "has at least" if form == "stata" and unit != "columns" else "has"
    assert f"{has} {size} {unit}, and the limit is {size - 1}" in refusal(buffer.getvalue())


def zipped(content):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("log.csv", content)
    return buffer.getvalue()


@pytest.mark.parametrize("pack", [bytes, gzip.compress, zipped])
def test_size_is_refused_before_the_content_is_held(read, refusal, monkeypatch, pack):
    read("x\n1\n")  # Imports are not part of the measurement.
    packed = pack(b"x\n" + b"1\n" * 20_000_000)
    monkeypatch.setattr(limits, "MAX_BYTES", 30_000_000)
    tracemalloc.start()
    try:
        message = refusal(packed)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert "limit of 30,000,000 bytes" in message and peak < 20_000_000
