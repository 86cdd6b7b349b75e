"""Reading data files. The ending picks the reader."""

import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from importlib import import_module
from numbers import Real
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from umgpy.data import datasets
from umgpy.data.arrow import with_gaps
from umgpy.data.labels import set_labels, value_labels, variable_labels
from umgpy.data.names import folded
from umgpy.data.reading import delimited, layout, stored
from umgpy.data.reading.request import Request
from umgpy.data.reading.values import MISSING
from umgpy.errors import ArgumentError, FileError, UmgError, closest, listing
from umgpy.files import PathLike


class _Format(NamedTuple):
    name: str
    read: Callable[[Request], pd.DataFrame]
    options: tuple[str, ...] = ()  # besides columns= and na=


def _on_demand(module: str) -> Callable[[Request], pd.DataFrame]:
    """A reader whose library is loaded only for its own files."""
    return lambda request: import_module(f"{__name__}.{module}").read(request)


_TYPED_IN = ("header", "skip", "footer", "decimal", "text")
_TEXT = _Format("text", delimited.read, (*_TYPED_IN, "separator", "encoding"))
_FORMATS = {
    **dict.fromkeys([*delimited.ENDINGS, *delimited.UNPACKERS], _TEXT),
    ".zip": _TEXT._replace(name="zip", options=(*_TEXT.options, "member")),
    **dict.fromkeys(
        [".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"], _Format("spreadsheet", _on_demand("sheets"), (*_TYPED_IN, "sheet"))
    ),
    **dict.fromkeys([".sav", ".zsav"], _Format("SPSS", stored.read_statistical, ("encoding",))),
    ".por": _Format("SPSS portable", stored.read_statistical),
    ".dta": _Format("Stata", stored.read_statistical, ("encoding",)),
    **dict.fromkeys([".sas7bdat", ".xpt"], _Format("SAS", stored.read_statistical, ("encoding",))),
    ".rds": _Format("R", _on_demand("rfiles"), ("encoding",)),
    **dict.fromkeys([".rdata", ".rda"], _Format("R", _on_demand("rfiles"), ("encoding", "member"))),
    **dict.fromkeys([".parquet", ".pq"], _Format("Parquet", stored.read_parquet)),
    **dict.fromkeys([".feather", ".arrow"], _Format("Arrow", stored.read_arrow)),
}
ENDINGS = frozenset(_FORMATS)


def read_data(
    path: PathLike,
    *,
    columns: Iterable[str] | None = None,
    sheet: str | int | None = None,
    member: str | None = None,
    header: int | None = None,
    skip: int | None = None,
    footer: int | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    na: Iterable[str | float] = (),
    text: Iterable[str] = (),
) -> pd.DataFrame:
    """Read a CSV, TSV, Excel, SPSS, Stata, SAS, R, Parquet or Arrow file on this computer.

    Labels are kept in the frame's `attrs`, under "variable_labels" and "value_labels". Options are seldom needed;
    where a file can be read in two ways, the error names the one that settles it.

    columns: read only these.
    sheet: a workbook's sheet, by name or by number from 1.
    member: a data frame in an .RData file, or a file in a .zip.
    header: the row that holds the names, counted from 1.
    skip: how many rows to leave out below the names, such as units or the texts of questions.
    footer: how many rows to leave out at the end.
    separator: the character between fields.
    decimal: "." or ",".
    encoding: for text that is not UTF-8, UTF-16 or Windows-1252.
    na: further codes that mean "missing", such as -99.
    text: columns to keep as they are typed, in which "NA" and "." are values.
    """
    options = {
        "sheet": sheet,
        "member": member,
        "header": header,
        "skip": skip,
        "footer": footer,
        "separator": separator.replace(r"\t", "\t") if isinstance(separator, str) else separator,
        "decimal": decimal,
        "encoding": encoding,
        "text": _several("text", text) or None,
    }
    given: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
    _check_options(given)
    wanted = None if columns is None else _several("columns", columns)
    request = Request(local_file(path), wanted, na=_several("na", na), **given)
    frame = _read(request, given)
    present = set(map(folded, frame.columns))
    for name in wanted or ():
        if folded(name) not in present:
            raise request.fault(f"it has no column {name!r}.", closest(name, frame.columns))
    # Arrow's arrays cannot be written to, and users edit what they read.
    return (_without_codes(frame, request.na) if request.na else frame).copy()


def read_columns(
    path: PathLike, columns: Collection[str] | None, text: Collection[str] = (), **options: Any
) -> pd.DataFrame:
    """The named columns of a file, or all its columns if one is absent.

    The `text` columns stay as they were typed, but for the codes that mean missing.
    """
    wanted = None if columns is None else tuple(columns)
    return _read(Request(local_file(path), wanted, text=tuple(text), na=tuple(MISSING) if text else (), **options), ())


def read_chunks(path: Path, columns: Collection[str] | None, rows: int) -> Iterator[tuple[pd.DataFrame, int]]:
    """A Parquet file a part at a time, each with the rows in the whole file."""
    request = Request(path, None if columns is None else tuple(columns))
    with _faults_named(request):
        yield from stored.parquet_chunks(request, rows)


def parquet_shape(path: PathLike) -> tuple[int, list[str]]:
    """The number of rows and the columns' names, from the file's own record of them."""
    request = Request(local_file(path))
    with _faults_named(request), stored.open_parquet(request) as source:
        return source.metadata.num_rows, source.schema_arrow.names


def _several(option: str, values: Any) -> tuple[str, ...]:
    if isinstance(values, str | Real):
        values = [values]
    listed = list(values) if isinstance(values, Iterable) and not isinstance(values, dict | bytes) else [None]
    if not all(isinstance(value, str | Real) for value in listed):
        raise ArgumentError(f"{option}= takes a list of words or numbers, not {values!r:.60}.")
    return tuple(str(value).strip() for value in listed)


def _check_options(given: dict[str, Any]) -> None:
    rules: dict[str, tuple[Callable[[Any], bool], str]] = {
        "sheet": (lambda value: type(value) in (str, int), "a name or a number"),
        "member": (lambda value: isinstance(value, str), "a name"),
        "header": (lambda value: type(value) is int and value >= 1, "a row's number, counted from 1"),
        **dict.fromkeys(["skip", "footer"], (lambda value: type(value) is int and value >= 0, "a number of rows")),
        "separator": (
            lambda value: isinstance(value, str) and bool(re.fullmatch(r"[\t !#-~]", value)),
            "one character",
        ),
        "decimal": (lambda value: isinstance(value, str) and value in (".", ","), "'.' or ','"),
        "encoding": (lambda value: isinstance(value, str), "a name such as 'cp1250'"),
    }
    for name, (is_valid, expected) in rules.items():
        if name in given and not is_valid(given[name]):
            raise ArgumentError(f"{name}= takes {expected}, not {given[name]!r}.")


def local_file(path: Any) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise ArgumentError(f"A file is named by its path, not by {type(path).__name__}.")
    name = os.fsdecode(path)
    if re.match(r"[A-Za-z][\w+.-]+://", name):
        raise FileError(f"{name!r} is an address, and only files on this computer are read.", "Download it first.")
    file = Path(os.path.expanduser(name))
    if os.path.isdir(file):
        raise FileError(f"{name!r} is a folder.", "Name a file in it.")
    if not os.path.exists(file):
        hint = f"For the bundled data use datasets.load({name!r})." if name.casefold() in datasets.names() else ""
        raise FileError(f"There is no file {name!r}.", hint)
    return file


def _read(request: Request, given: Iterable[str]) -> pd.DataFrame:
    ending, inner = request.path.suffix.lower(), Path(request.path.stem).suffix.lower()
    if (form := _FORMATS.get(ending)) is None:
        raise request.fault("its ending names no known format.", f"Use {listing(_FORMATS, 'or', most=40)}.")
    if ending in delimited.UNPACKERS and _FORMATS.get(inner, _TEXT) is not _TEXT:
        raise request.fault("only text files are read compressed.", "Unpack it first.")
    if idle := [f"{name}=" for name in given if name not in form.options]:
        raise ArgumentError(f"{', '.join(idle)} can have no effect on a {ending} file.", "Leave it out.")
    with _faults_named(request):
        frame = form.read(request)
    if "footer" in form.options:
        layout.require_no_sums(frame, request)
    return frame


@contextmanager
def _faults_named(request: Request) -> Iterator[None]:
    ending = request.path.suffix.lower()
    try:
        yield
    except (UmgError, MemoryError):
        raise
    except Exception as error:
        # Each library has its own errors for a damaged file, and some let IndexError and the like through.
        if isinstance(error, OSError) and error.errno and error.strerror:
            raise request.fault(f"{error.strerror}.") from error
        raise request.fault(
            f"it is not a sound {ending} file ({str(error).rstrip('.') or type(error).__name__}).",
            "Check that it is whole, and that its ending suits its format.",
        ) from error


def _without_codes(frame: pd.DataFrame, codes: tuple[str, ...]) -> pd.DataFrame:
    """A numeric code matches by value, so -99 also finds -99.0."""
    numbers = pd.to_numeric(pd.Series(codes), errors="coerce").dropna().tolist()
    columns = {}
    for name, column in pd.DataFrame(frame, copy=False).items():
        is_code = column.isin([*codes, *numbers]) & (not pd.api.types.is_bool_dtype(column))
        if isinstance(column.dtype, pd.CategoricalDtype):
            column = column.cat.remove_categories(column[is_code].unique().tolist())
        elif is_code.any():
            column = with_gaps(column, is_code.to_numpy(bool))
        columns[name] = column
    cleaned = pd.DataFrame(columns, copy=False)
    kept = {
        name: {code: label for code, label in labels.items() if code not in [*codes, *numbers]}
        for name, labels in value_labels(frame).items()
    }
    set_labels(cleaned, variable_labels(frame), kept)
    return cleaned
