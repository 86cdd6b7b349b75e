"""Files that are read whole, one after another, with the types that they would have as one file."""

from collections.abc import Collection
from pathlib import Path

import pandas as pd
from pandas.api.types import is_numeric_dtype

from umgpy.data.names import folded
from umgpy.data.reading import read_columns
from umgpy.data.reading.layout import NoRows
from umgpy.errors import FileError


class Retyped(Exception):
    """A column that earlier files gave as numbers has turned out to be text, so their sums are void."""


class Tables:
    """A column that is text in any file is text in all: beside V70.0, the code 250.0 is not the number 250."""

    def __init__(self, paths: Collection[Path], ids: Collection[str]) -> None:
        self.paths, self.ids = paths, set(map(folded, ids))
        self.marks: dict[str, set[str]] = {",": set(), "": set()}
        """The decimal mark, by separator. Files with commas and spreadsheets settle their own."""
        self.text, self.numbers = set[str](), set[str]()
        self.ahead: dict[Path, pd.DataFrame] = {}
        """The file that was looked at before the first pass, which then need not read it again."""

    def read(self, path: Path, columns: Collection[str] | None, keep: bool = False) -> pd.DataFrame | None:
        """None if the file has no rows."""
        try:
            frame = self.ahead.pop(path) if path in self.ahead else self._typed(path, columns)
        except NoRows:
            return None
        except FileError as error:
            if "=" not in error.hint:
                raise
            hint = f"{error.hint} Only read_data takes options: read the file with it, and save it as Parquet."
            raise FileError(error.message, hint) from error
        if keep:
            self.ahead = {path: frame}
        return frame

    def _typed(self, path: Path, columns: Collection[str] | None) -> pd.DataFrame:
        frame = read_columns(path, columns, shown_elsewhere=self._shown)
        wanted = [name for name in frame if columns is None or folded(name) in map(folded, columns)]
        numbers = [name for name in wanted if is_numeric_dtype(frame[name])]
        self.text |= {folded(name) for name in wanted if name not in numbers}
        decimals = [name for name in frame[numbers].select_dtypes(float) if folded(name) in self.ids]
        doubtful = [name for name in decimals if (frame[name] % 1 > 0).any()]
        if again := [name for name in numbers if folded(name) in self.text or name in doubtful]:
            typed = read_columns(path, wanted, again, shown_elsewhere=self._shown)
            # No one file need show that the ids 1.1 and 1.10 differ.
            self.text |= {folded(name) for name in doubtful if _has_idle_zero(typed[name])}
            frame = frame.assign(**{name: typed[name] for name in again if folded(name) in self.text})
        if self.text & self.numbers:
            self.numbers -= self.text
            raise Retyped
        self.numbers |= set(map(folded, numbers)) - self.text
        return frame

    def _shown(self, separator: str) -> set[str]:
        """For a file whose own numbers, such as 1.200, leave the decimal mark open."""
        if separator not in self.marks:
            self.marks[separator] = next(filter(None, (_marks(path, separator) for path in self.paths)), set())
        return self.marks[separator]


def _marks(path: Path, separator: str) -> set[str]:
    """Those under which alone some column is numbers."""
    try:
        numbers = {
            mark: set(read_columns(path, None, decimal=mark, separator=separator).select_dtypes("number"))
            for mark in ".,"
        }
    except FileError:
        return set()
    return {mark for mark, own in numbers.items() if own > numbers["."] & numbers[","]}


def _has_idle_zero(ids: pd.Series) -> bool:
    return not is_numeric_dtype(ids) and bool(ids.str.contains(r"[.,]\d*[1-9]0+$").any())
