"""Excel and OpenDocument workbooks."""

import datetime
import zipfile
from collections.abc import Iterable, Iterator
from functools import cache, partial
from typing import Any
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from python_calamine import CalamineWorkbook, MergedCellsNotSupported, SheetTypeEnum, SheetVisibleEnum

from umgpy.data.arrow import EXACT, to_pandas
from umgpy.data.reading import layout
from umgpy.data.reading.request import Request
from umgpy.data.reading.values import MISSING, Cells

Grid = list[list[Any]]
Merge = tuple[tuple[int, int], tuple[int, int]]
_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"


def read(request: Request) -> pd.DataFrame:
    with request.path.open("rb") as stream:
        grid = _chosen_sheet(CalamineWorkbook.from_filelike(stream), request)
    rows = _as_text(grid)
    start = layout.header_place(rows, request)
    places = layout.body_of(rows, start, request)
    # Cells stored as numbers say nothing of how numbers were typed into the cells stored as text.
    typed_in = [[cell if isinstance(cell, str) else "" for cell in grid[row]] for row in places[: layout.FIRST_ROWS]]
    cells = Cells(request, typed_in)
    columns = {}
    for name, at in layout.wanted_columns(rows[start], [rows[row] for row in places], request).items():
        stored = None if request.keeps_text(name) else _stored([grid[row][at] for row in places], request)
        if stored is None:
            stored = cells.read(name, pa.chunked_array([[rows[row][at] for row in places]], pa.string()))
        columns[name] = stored
    return to_pandas(pa.table(columns))


def _chosen_sheet(book: CalamineWorkbook, request: Request) -> Grid:
    open_document_merges = cache(partial(_open_document_merges, request))

    def grid(name: str) -> Grid:
        try:
            sheet = book.get_sheet_by_name(name, load_merged_cells=True)
            merges = sheet.merged_cell_ranges
        except MergedCellsNotSupported:
            sheet, merges = book.get_sheet_by_name(name, load_merged_cells=False), open_document_merges().get(name, [])
        return _unmerged(sheet.to_python(skip_empty_area=False), merges)

    sheets = [each for each in book.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet]
    names = [each.name for each in sheets]
    if request.sheet is not None:
        asked = str(request.sheet)
        # Digits are a sheet's name if one is called so, as a year may be, and otherwise its number.
        is_number = asked.isdecimal() and (isinstance(request.sheet, int) or asked not in names)
        if is_number and 1 <= int(asked) <= len(names):
            return grid(names[int(asked) - 1])
        return grid(request.only(names, asked, "sheet", "sheet"))
    grids = {each.name: grid(each.name) for each in sheets if each.visible == SheetVisibleEnum.Visible}
    tops = {name: _as_text(cells[: layout.FIRST_ROWS]) for name, cells in grids.items() if cells}
    # Notes and codebooks are passed over: they lack the wanted columns, or have no run of rows with numbers.
    found = (
        [name for name, rows in tops.items() if any(map(request.is_among, rows))]
        or [name for name, rows in tops.items() if sum(map(layout.has_number, rows)) > 2]
        or list(tops)
    )
    return grids[request.only(found, None, "sheet", "sheet with data")]


def _open_document_merges(request: Request) -> dict[str | None, list[Merge]]:
    """By sheet. Calamine cannot tell them."""
    content = zipfile.Path(request.path, "content.xml").read_bytes()
    sheets = ElementTree.fromstring(content).iter(f"{_TABLE}table") if b"rows-spanned" in content else ()
    return {sheet.get(f"{_TABLE}name"): list(_merged_down(sheet)) for sheet in sheets}


def _merged_down(sheet: ElementTree.Element) -> Iterator[Merge]:
    top = 0
    for row in sheet.iter(f"{_TABLE}table-row"):
        left = 0
        for cell in row:
            if (height := _count(cell, "rows-spanned")) > 1:
                yield (top, left), (top + height - 1, left + _count(cell, "columns-spanned") - 1)
            left += _count(cell, "columns-repeated")
        top += _count(row, "rows-repeated")


def _count(element: ElementTree.Element, what: str) -> int:
    return int(element.get(f"{_TABLE}number-{what}", 1))


def _unmerged(grid: Grid, merges: Iterable[Merge]) -> Grid:
    """A cell merged down a column, such as a school's name beside its pupils, stands for each of its rows."""
    for (top, left), (bottom, right) in merges:
        if right <= left and top < len(grid) and left < len(grid[top]):
            for row in grid[top + 1 : bottom + 1]:
                if row[left] != "":
                    break  # pandas overstates the spans in an OpenDocument
                row[left] = grid[top][left]
    return grid


def _as_text(grid: Grid) -> list[list[str]]:
    return [[str(int(cell)) if _is_whole(cell) else str(cell) for cell in row] for row in grid]


def _is_whole(cell: Any) -> bool:
    return isinstance(cell, float) and cell.is_integer() and abs(cell) < EXACT


def _stored(cells: list[Any], request: Request) -> pa.Array | None:
    """The column, if the workbook stores all of it as numbers or as dates."""
    missing = {*MISSING, *request.na}
    values = [None if isinstance(cell, str) and cell.strip() in missing else cell for cell in cells]
    kinds = {type(value) for value in values if value is not None}
    if kinds <= {int, float}:
        numbers = pa.array(np.array(values, dtype=float), from_pandas=True)
        is_whole = bool(kinds) and all(map(_is_whole, pc.unique(numbers).drop_null().to_pylist()))
        return numbers.cast(pa.int64()) if is_whole else numbers
    if kinds <= {datetime.date, datetime.datetime}:
        return pa.array(pd.to_datetime(values))
    return None
