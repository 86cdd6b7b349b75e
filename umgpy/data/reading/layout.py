"""Where the table stands among the rows of a sheet or a text file."""

import re
from collections.abc import Sequence
from itertools import chain, compress, count
from statistics import median_high

import numpy as np
import pandas as pd

from umgpy.arrays import Array
from umgpy.data.reading.request import Request
from umgpy.data.reading.values import MISSING, MISSING_NUMBER, composed, marks_of
from umgpy.errors import FileError

# How many rows are looked at to find the header and the style of the numbers.
FIRST_ROWS = 200
# Totals, and the notes below them, stand within so many rows of the end.
LAST_ROWS = 8

Row = Sequence[str]

_SUMMARY = re.compile(r"((grand )?totals?|sum|mean|average|median|summe|gesamt|mittelwert|moyenne|gemiddelde):?")


class NoRows(FileError):
    """A table with names alone. Among many files it is no fault."""


def is_blank(row: Row) -> bool:
    return not any(map(str.strip, row))


def filled_places(row: Row) -> list[int]:
    return list(compress(count(), map(str.strip, row)))


def has_number(row: Row) -> bool:
    return any(marks_of(cell.strip()) for cell in row)


def header_place(rows: Sequence[Row], request: Request) -> int:
    """The index of the row of names: the first one as full as the rows of data, which a title or a note is not."""
    if request.header is not None:
        if request.header > len(rows) or is_blank(rows[request.header - 1]):
            raise request.fault(f"row {request.header} holds no names.", "header= counts rows from 1.")
        return request.header - 1
    filled = {place: cells for place, row in enumerate(rows[:FIRST_ROWS]) if (cells := filled_places(row))}
    if not filled:
        raise request.fault("it is empty.")
    if len(request.columns or ()) > 1:
        for place in filled:
            if request.is_among(rows[place]):
                return place
    # The first column is not counted: titles stand there, and R and pandas leave the row names without a name.
    first = min(cells[0] for cells in filled.values())
    counts = {place: len(cells) - (cells[0] == first) for place, cells in filled.items()}
    usual = median_high([each for each in counts.values() if each] or [0])
    full = next(place for place in counts if counts[place] >= usual)
    # A title with separators in it can be as full as the header, but an empty row sets it apart.
    after = next((place for place in counts if place > full), full)
    if after > full + 1 and counts[after] >= usual and after + 1 in counts:
        full = after if has_number(rows[after + 1]) and not has_number(rows[after]) else full
    above = [place for place in counts if place < full and counts[place] >= max(usual / 2, 1)]
    # A header with a few names left out is less full than its data.
    if above and has_number(rows[full]) and not has_number(rows[above[-1]]):
        return above[-1]
    if all(marks_of(rows[full][at].strip()) for at in filled[full]) or (above and has_number(rows[full])):
        raise request.fault(
            f"row {full + 1} should hold the columns' names, but it holds numbers.",
            "Add a row of names, or give the row that has them as header=.",
        )
    return full


def data_place(rows: Sequence[Row], header: int, request: Request) -> int:
    """The index of the first row of data. Units or questions below the names would otherwise pass for a case."""
    if request.skip is not None:
        return header + 1 + request.skip
    below = [place for place in range(header + 1, min(len(rows), header + 14)) if not is_blank(rows[place])]
    worded = next((number for number, place in enumerate(below[:4]) if has_number(rows[place])), 0)
    if worded and len(below) - worded >= 3:
        missing = {*MISSING, *MISSING_NUMBER, *request.na}
        columns = zip(rows[below[0]], *(rows[place] for place in below[worded:]), strict=False)
        cells = [[cell for cell in map(str.strip, column) if cell not in missing] for column in columns]
        if sum(len(each) > 3 and not marks_of(each[0]) and all(map(marks_of, each[1:])) for each in cells) > 1:
            raise request.fault(
                f"row {below[0] + 1} holds words above columns of numbers, as a row of units or of questions does.",
                f"Leave it out with skip={below[worded] - header - 1}, or keep it with skip=0. "
                f"If it holds the names, give header={below[0] + 1}.",
            )
    return header + 1


def names_of(header: Row) -> list[str]:
    """A name for each column: its own, or else its place."""
    return [composed(cell) or f"column {place + 1}" for place, cell in enumerate(header)]


def summary_rows(rows: Sequence[Row]) -> int:
    """How many of the last rows there are from one that alone is called Total or the like. It would pass for a case."""
    for back in range(min(LAST_ROWS, len(rows) - 1), 0, -1):
        for at, cell in enumerate(rows[-back]):
            word = cell.strip().casefold()
            if (
                _SUMMARY.fullmatch(word)
                and sum(at < len(row) and row[at].strip().casefold() == word for row in rows) == 1
            ):
                return back
    return 0


def require_no_sums(frame: pd.DataFrame, request: Request) -> None:
    """A row of totals with no label, or one in any language, shows by its numbers."""
    if request.footer is not None or len(frame) <= 2 * LAST_ROWS:
        return
    for name, column in frame.items():
        if column.dtype.kind in "if" and (back := _sum_place(column.to_numpy(float, na_value=np.nan))):
            raise _footer_fault(f"the sum of {name!r} stands at its foot.", back, request)


def _sum_place(values: Array) -> int:
    """Counted from the end, or else 0. A small count can equal the sum by chance, but not dwarf the rest too."""
    last = np.nan_to_num(values[-LAST_ROWS:], posinf=0, neginf=0)
    back = LAST_ROWS - int(np.abs(last).argmax())
    value, above = last[-back], values[:-back]
    is_large = abs(value) > 2 * np.fmax(np.fmax.reduce(above), -np.fmin.reduce(above))
    return back if is_large and np.isclose(value, np.nansum(above), rtol=1e-4, atol=0) else 0


def _footer_fault(problem: str, rows: int, request: Request) -> FileError:
    words = "that row" if rows == 1 else f"the last {rows} rows"
    return request.fault(problem, f"Leave out {words} with footer={rows}, or keep all rows with footer=0.")


def body_of(rows: Sequence[Row], header: int, request: Request) -> list[int]:
    """The indices of the rows of data."""
    body = [place for place in range(data_place(rows, header, request), len(rows)) if not is_blank(rows[place])]
    body = body[: max(len(body) - (request.footer or 0), 0)]
    if not body:
        raise NoRows(request.fault(f"there are no rows of data below the names in row {header + 1}.").message)
    if request.footer is None and (back := summary_rows([rows[place] for place in body])):
        raise _footer_fault(f"row {body[-back] + 1} looks like a total or a mean of the others.", back, request)
    return body


def wanted_columns(header: Row, body: Sequence[Row], request: Request) -> dict[str, int]:
    """Where each wanted column stands, among those that have a name or a value."""
    names = names_of(header)
    used = [at for at in range(len(names)) if any(at < len(row) and row[at].strip() for row in chain([header], body))]
    return {names[used[place]]: used[place] for place in request.places([names[at] for at in used])}
