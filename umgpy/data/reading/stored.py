"""Formats that store each column's type: SPSS, Stata, SAS, Parquet and Arrow."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from math import ceil
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from umgpy.data.arrow import EXACT, to_pandas, with_gaps
from umgpy.data.labels import set_labels
from umgpy.data.reading.request import Request
from umgpy.data.reading.values import composed, tidied

STATISTICAL = {
    ".sav": "read_sav",
    ".zsav": "read_sav",
    ".por": "read_por",
    ".dta": "read_dta",
    ".sas7bdat": "read_sas7bdat",
    ".xpt": "read_xport",
}


@contextmanager
def open_parquet(request: Request) -> Iterator[Any]:
    import pyarrow.parquet

    # An open file, because Arrow would take some names for addresses. With a buffer, no column is fetched whole.
    with pa.OSFile(str(request.path)) as stream:
        yield pyarrow.parquet.ParquetFile(stream, buffer_size=1 << 14, pre_buffer=False)


def read_parquet(request: Request) -> pd.DataFrame:
    return next(parquet_chunks(request, None))[0]


def parquet_chunks(request: Request, rows: int | None) -> Iterator[tuple[pd.DataFrame, int]]:
    """Each with the number of rows in the file."""
    with open_parquet(request) as source:
        # pandas stores an evenly spaced index, such as ids 1 to n, as its two ends.
        indexes = (source.schema_arrow.pandas_metadata or {}).get("index_columns", [])
        ranges = {each["name"]: each for each in indexes if isinstance(each, dict) and each["name"]}
        ranges = {name: each for name, each in ranges.items() if name not in source.schema_arrow.names}
        wanted = _wanted([*source.schema_arrow.names, *ranges], request)
        names, total, start = [name for name in wanted if name not in ranges], source.metadata.num_rows, 0
        # Handing the columns to a pool of one thread only costs time.
        options = {"columns": names, "use_threads": pa.cpu_count() > 1}
        size = ceil(total / ceil(total / rows)) if rows and total else None  # equal chunks take the least memory
        tables = map(pa.table, source.iter_batches(size, **options)) if size else [source.read(**options)]
        for table in tables:
            frame = to_pandas(table)
            for name in ranges.keys() & set(wanted):
                frame[name] = ranges[name]["start"] + ranges[name]["step"] * np.arange(start, start + table.num_rows)
            start += table.num_rows
            yield frame, total
            del table, frame  # so that the next takes their memory


def read_arrow(request: Request) -> pd.DataFrame:
    import pyarrow.feather

    with pa.OSFile(str(request.path)) as stream:
        return to_pandas(pyarrow.feather.read_table(stream, _wanted(pa.ipc.open_file(stream).schema.names, request)))


def _wanted(names: list[str], request: Request) -> list[str]:
    # pandas stores a nameless index under such a name.
    names = [name for name in names if not name.startswith("__index_level_")]
    return [names[place] for place in request.places(names)]


def read_statistical(request: Request) -> pd.DataFrame:
    import pyreadstat

    ending = request.path.suffix.lower()
    # A transport file is made of 80-byte records and states no number of rows, so a cut one would read as shorter.
    if ending == ".xpt" and request.path.stat().st_size % 80:
        raise request.fault("it is cut short, or is not a SAS transport file.", "Copy or export it again.")
    reader = getattr(pyreadstat, STATISTICAL[ending])
    options = {} if request.encoding is None else {"encoding": request.encoding}
    is_spss = STATISTICAL[ending] == "read_sav"
    _, declared = reader(str(request.path), metadataonly=True, **options, **({"user_missing": True} if is_spss else {}))
    frame, meta = reader(str(request.path), usecols=_wanted(declared.column_names, request), **options)
    labels = _sas_labels(request, meta) if ending == ".sas7bdat" else meta.variable_value_labels
    missing = declared.missing_ranges
    values = {
        name: {code: label for code, label in codes.items() if not _is_within(code, missing.get(name, ()))}
        for name, codes in labels.items()
    }
    return labelled(dict(frame.items()), meta.column_names_to_labels, values)


def _sas_labels(request: Request, meta: Any) -> dict[str, Any]:
    """SAS keeps value labels in a catalogue beside the data."""
    import pyreadstat

    for catalogue in (request.path.with_suffix(".sas7bcat"), request.path.with_name("formats.sas7bcat")):
        if catalogue.is_file():
            stored = pyreadstat.read_sas7bcat(str(catalogue))[1].value_labels
            formats = {_format_name(key): labels for key, labels in stored.items()}
            return {name: formats.get(_format_name(key), {}) for name, key in meta.variable_to_label.items()}
    return {}


def _format_name(key: str) -> str:
    """A SAS format is named in any letter case, and may be followed by a width, as in region8."""
    return key.upper().rstrip("0123456789.")


def _is_within(code: Any, ranges: Any) -> bool:
    return any(each["lo"] <= code <= each["hi"] for each in ranges)


def labelled(
    columns: Mapping[str, pd.Series], variables: Mapping[str, str | None], values: Mapping[str, Mapping[Any, str]]
) -> pd.DataFrame:
    """The frame that a clean CSV file of these columns would give, with their labels."""
    frame = pd.DataFrame({name: _plain(column) for name, column in columns.items()}, copy=False)
    codes = {name: _codes(labels, frame[name]) for name, labels in values.items() if name in columns}
    set_labels(frame, variables, codes)
    return frame


def _plain(column: pd.Series) -> pd.Series:
    # These programs store whole numbers as floats, and missing text as blanks.
    if column.dtype == object:
        column = column.infer_objects() if column.notna().any() else column.astype(float)
    kind = pd.api.types.infer_dtype(column)
    if kind == "string":
        return tidied(pa.chunked_array([column.to_numpy(object, na_value=None)], pa.string())).to_pandas()
    if kind == "integer" and column.dtype == object:
        return with_gaps(column, column.isna().to_numpy())
    if kind == "floating":
        numbers = column.to_numpy(float)
        if np.all(np.abs(numbers) < EXACT) and np.array_equal(numbers, np.rint(numbers)):
            return column.astype(np.int64)
    return column


def _codes(labels: Mapping[Any, str], column: pd.Series) -> dict[Any, str]:
    if not pd.api.types.is_numeric_dtype(column):
        return {composed(str(code)): label for code, label in labels.items()}
    # The labels of missing codes, such as Stata's .a, label no value.
    numeric = {float(code): label for code, label in labels.items() if not isinstance(code, str) and pd.notna(code)}
    return {int(code) if code.is_integer() else code: label for code, label in numeric.items()}
