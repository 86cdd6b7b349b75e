"""Columns of typed-in text as numbers, truth values or tidy text.

A column becomes numbers only if every cell is one. Otherwise it stays text, and binding names the stray cell.
"""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache

import pyarrow as pa
import pyarrow.compute as pc

from umgpy.data.reading.request import Request

_SHEET_ERRORS = ("#NULL!", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!")
MISSING = ("", "NA", ".", "#N/A")
# These could be answers in a column of words, but not in a column of numbers.
MISSING_NUMBER = ("NaN", "nan", "NAN", "N/A", "n/a", "na", "<NA>", *_SHEET_ERRORS)

_GAPS = " '’\u00a0\u202f\u2009"
_OTHER_MARK = {".": ",", ",": "."}
# The form of a number under each decimal mark, its thousands grouped or not.
_NUMBER = {
    mark: rf"^[-+−]?(([1-9][0-9]{{0,2}}([{other}{_GAPS}][0-9]{{3}})+|[0-9]+)([{mark}][0-9]*)?|[{mark}][0-9]+)"
    r"([eE][-+]?[0-9]+)?$|^[-+]?(?i:inf|infinity)$"
    for mark, other in _OTHER_MARK.items()
}
_MATCHERS = {mark: re.compile(pattern) for mark, pattern in _NUMBER.items()}
_ONE = pa.scalar(1, pa.int32())


@lru_cache(maxsize=4096)
def marks_of(cell: str) -> frozenset[str]:
    """The decimal marks under which a cell is a number."""
    return frozenset(mark for mark, matcher in _MATCHERS.items() if matcher.match(cell))


def tidied(column: pa.ChunkedArray, missing: Iterable[str] = ("",)) -> pa.ChunkedArray:
    """Text with no spaces around it, accents coded one way, and the `missing` codes as nulls."""
    column = pc.utf8_trim_whitespace(column)
    if not _all(pc.string_is_ascii(column)):
        # Arrow's own utf8_normalize does not compose accents.
        distinct = pc.unique(column).drop_null()
        column = pa.chunked_array([[composed(text) for text in distinct.to_pylist()]], column.type).take(
            pc.index_in(column, distinct)
        )
    return _without(column, missing)


def composed(text: str) -> str:
    """A name or a value with no spaces around it, and accents coded one way."""
    return unicodedata.normalize("NFC", text).strip()


@dataclass(frozen=True)
class Cells:
    """Reads the columns of one table. Its first rows show how its numbers are written."""

    request: Request
    first_rows: list[list[str]]
    separator: str = ""

    def read(self, name: str, column: pa.ChunkedArray) -> pa.ChunkedArray:
        if pa.types.is_dictionary(column.type):
            # Each distinct cell is read once.
            coded = column.combine_chunks()
            return self.read(name, pa.chunked_array([coded.dictionary])).take(coded.indices)
        if self.request.keeps_text(name):
            return tidied(column, ("", *self.request.na))
        # Most columns need no tidying, and their first cells show it.
        if not self.request.na and (numbers := self._ungrouped(column)) is not None:
            return numbers
        text = tidied(column, (*MISSING, *self.request.na))
        digits = _without(text, MISSING_NUMBER)
        if digits.null_count == len(digits):
            return digits.cast(pa.float64())
        first = _first_cells(digits)
        if all(map(marks_of, first)):
            numbers = self._ungrouped(digits)
            numbers = self._grouped(name, digits) if numbers is None else numbers
            return text if numbers is None else numbers
        if {cell.upper() for cell in first} <= {"TRUE", "FALSE"} and _match(digits, "^(?i:true|false)$"):
            return pc.equal(pc.ascii_upper(digits), "TRUE")
        return text

    def _ungrouped(self, digits: pa.ChunkedArray) -> pa.ChunkedArray | None:
        """The quick way, where the first cells leave the decimal mark in no doubt. The cast checks the other cells."""
        first = _first_cells(digits)
        marks = set(self.request.decimal or _NUMBER).intersection(*map(marks_of, first))
        if not first or not marks:
            return None
        if all(cell.lstrip("-").isdigit() for cell in first):
            numbers = _cast(digits, pa.int64())
        elif marks == {"."}:
            numbers = _cast(digits, pa.float64())
        elif marks == {","} and self.separator != "," and not _any(pc.match_substring(digits, ".")):
            numbers = _cast(pc.replace_substring(digits, ",", "."), pa.float64())
        else:
            return None
        return None if numbers is None or _are_codes(digits, numbers) else numbers

    def _grouped(self, name: str, digits: pa.ChunkedArray) -> pa.ChunkedArray | None:
        """The general way: every cell is matched against the forms of a number, its thousands grouped or not."""
        if (mark := self._mark(name, digits)) is None:
            return None
        plain = pc.replace_substring_regex(digits, f"[{_OTHER_MARK[mark]}{_GAPS}]|^[+]", "")
        plain = pc.replace_substring(pc.replace_substring(plain, ",", "."), "−", "-")
        numbers = _cast(plain, pa.int64()) if _match(plain, "^-?[0-9]+$") else _cast(plain, pa.float64())
        return None if numbers is None or _are_codes(digits, numbers) else numbers

    def _mark(self, name: str, digits: pa.ChunkedArray) -> str | None:
        """The column's decimal mark, or None if it does not hold numbers."""
        marks = [mark for mark in self.request.decimal or _NUMBER if _match(digits, _NUMBER[mark])]
        if marks == [","] and self.separator == "," and "." in self._shown and not self.request.decimal:
            return None  # "1,2" among decimal points is a list of answers
        if len(marks) < 2:
            return marks[0] if marks else None
        is_marked = pc.match_substring_regex(digits, "[.,]")
        marked = digits.filter(is_marked)
        if not len(marked):
            return "."
        # Each mark has three digits after it, as in 1,234: it may part decimals or thousands.
        example = marked[0].as_py()
        written = "." if _match(marked, "[.]") else "," if _match(marked, ",") else None
        if written == "." and self.separator == "," and "," not in self._shown:
            return "."
        if len(self._shown) == 1:
            return next(iter(self._shown))
        if written == "." and self.separator != ";" and not self._shown:
            return "."
        if written == "," and self.separator == ";" and _all(is_marked):
            return ","
        raise self.request.fault(
            f"in column {name!r}, the mark in {example!r} may stand for decimals or for thousands.",
            "Say which mark is the decimal one, with decimal='.' or decimal=','.",
        )

    @cached_property
    def _shown(self) -> set[str]:
        """The decimal marks that some column of numbers leaves in no doubt."""
        missing = {*MISSING, *MISSING_NUMBER, *self.request.na}
        shown: set[str] = set()
        for column in zip(*self.first_rows, strict=False):
            marks = set(_NUMBER).intersection(*map(marks_of, set(map(str.strip, column)) - missing))
            shown |= marks if len(marks) == 1 else set()
        return shown or self.request.shown_elsewhere(self.separator)


def _first_cells(column: pa.ChunkedArray) -> list[str]:
    return (column.drop_null() if column.null_count else column)[:30].to_pylist()


def _cast(digits: pa.ChunkedArray, kind: pa.DataType) -> pa.ChunkedArray | None:
    """None if a cell is no such number, as an id too long for an integer is not."""
    try:
        return digits.cast(kind)
    except pa.ArrowInvalid:
        return None


def _are_codes(digits: pa.ChunkedArray, numbers: pa.ChunkedArray) -> bool:
    """Whether reading these cells as numbers could merge different ids."""
    if pa.types.is_integer(numbers.type):
        # 01 and 1; and 0x1F, which Arrow reads as 31
        return _any(pc.greater(pc.binary_length(digits.filter(pc.starts_with(digits, "0"))), _ONE))
    # 1.1 and 1.10, for the first and the tenth class of school 1
    numbered = r"^[0-9]+\.[1-9][0-9]*$"
    return (
        all(re.match(numbered, cell) for cell in _first_cells(digits))
        and _match(digits, numbered)
        and len(pc.unique(digits)) > len(pc.unique(numbers))
    )


def _without(column: pa.ChunkedArray, codes: Iterable[str]) -> pa.ChunkedArray:
    listed = pa.array(list(codes), column.type)
    # Lengths are far cheaper to compare than text, and most measurements are longer than any code.
    short = column.filter(pc.less_equal(pc.binary_length(column), pc.max(pc.binary_length(listed))))
    if not _any(pc.is_in(short, listed)):
        return column
    is_code = pc.is_in(column, listed)
    return pc.if_else(is_code, pa.scalar(None, column.type), column)


def _match(column: pa.ChunkedArray, pattern: str) -> bool:
    return _all(pc.match_substring_regex(column, pattern))


def _all(flags: pa.ChunkedArray) -> bool:
    return pc.all(flags, min_count=0).as_py()


def _any(flags: pa.ChunkedArray) -> bool:
    return pc.any(flags, min_count=0).as_py()
