"""What is read does not depend on order, spelling or units, and bad bytes never crash."""

import csv
import io
from contextlib import suppress

import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from selective_eval.core.messages import InputError

# Each example overwrites the same file, so the fixtures carry nothing over.
examples = settings(max_examples=60, suppress_health_check=[HealthCheck.function_scoped_fixture])
NAMES = ["judge", "amount", "filed", "failed"]
labels = st.text('ab7 0,;|"é\n', max_size=6).map(lambda text: f"J{text}".strip())
cases = st.lists(
    st.tuples(
        labels,
        st.integers(-(10**10), 10**10).map(lambda cents: cents / 100),
        st.dates(pd.Timestamp("1900-01-01").date(), pd.Timestamp("2099-01-01").date()),
        st.sampled_from([0, 1, None]),
    ),
    min_size=1,
    max_size=12,
)


def as_csv(rows, **dialect):
    csv.writer(text := io.StringIO(), **dialect).writerows(rows)
    return text.getvalue()


@examples
@given(
    rows=cases,
    order=st.permutations(range(4)),
    delimiter=st.sampled_from(",;\t|"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    marks=st.sampled_from([",.", ".,", " ,", "'."]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    columns=st.sampled_from([None, NAMES]),
)
def test_any_spelling_and_column_order_reads_back(
    read, plain, rows, order, delimiter, quoting, marks, encoding, columns
):
    local = str.maketrans(",.", marks)
    spelt = [(j, f"{a:,.2f}".translate(local), f"{d:%d %b %Y}", f) for j, a, d, f in rows]
    shuffled = [[row[place] for place in order] for row in [NAMES, *spelt]]
    content = as_csv(shuffled, delimiter=delimiter, quoting=quoting).encode(encoding)
    expected = dict(zip(NAMES, map(list, zip(*rows, strict=True)), strict=True))
    expected["filed"] = list(map(pd.Timestamp, expected["filed"]))
    assert plain(read(content, columns=columns)) == expected


@examples
@given(
    cells=st.lists(
        st.sampled_from(
            ["1", "007", "7", "1.234", "2,5", "0.5", "NA", "-", "", "x", "01/02/2024", "13/02/2024"]
        ),
        min_size=1,
        max_size=6,
    ),
    data=st.data(),
)
def test_row_order_changes_neither_the_values_nor_a_refusal(read, plain, cells, data):
    def outcome(rows):
        try:
            table = read(as_csv([("row", "x"), *rows], delimiter=";"))
        except InputError:
            return "refused"
        return plain(table.sort_values("row"))

    rows = list(enumerate(cells))
    assert outcome(data.draw(st.permutations(rows))) == outcome(rows)


@examples
@given(st.lists(st.floats(allow_nan=False), min_size=1, max_size=8))
def test_numbers_in_any_unit_are_read_to_the_last_bit(read, values):
    assert read(as_csv([("x", "n"), *((value, 1) for value in values)])).x.tolist() == values


@examples
@given(st.lists(st.text("0123456789", min_size=1, max_size=20), min_size=1, max_size=8))
def test_decider_ids_are_kept_as_written(read, ids):
    content = as_csv([("judge", "n"), *((id_, 1) for id_ in ids)])
    assert read(content, text_columns=["judge"]).judge.tolist() == ids


@settings(examples, max_examples=150)
@given(st.text('ab1209,;."\n\t -/%$(e:{', max_size=40).map(str.encode) | st.binary(max_size=30))
def test_any_bytes_give_a_table_or_an_input_error(read, content):
    with suppress(InputError):
        table = read(content)
        assert len(table) >= 1 and table.columns.is_unique


@pytest.mark.parametrize("name", ["amex.csv", "seattle_stops.csv.gz", "star.csv.gz"])
def test_public_files_agree_with_pandas(public_data, read, name):
    path = public_data / name
    expected = pd.read_csv(path, keep_default_na=False, na_values=[""]).dropna(how="all")
    table = read(path.read_bytes(), text=list(set(expected) & {"Officer ID"}))
    pd.testing.assert_frame_equal(table, expected.reset_index(drop=True), check_dtype=False)
