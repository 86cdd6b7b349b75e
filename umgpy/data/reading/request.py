"""What the caller asked of a reader."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from umgpy.data.names import chosen, folded
from umgpy.errors import FileError, closest, listing


@dataclass(frozen=True)
class Request:
    """A file and the options of `read_data`."""

    path: Path
    columns: tuple[str, ...] | None = None
    sheet: str | int | None = None
    member: str | None = None
    header: int | None = None
    skip: int | None = None
    footer: int | None = None
    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    na: tuple[str, ...] = ()
    text: tuple[str, ...] = ()
    shown_elsewhere: Callable[[str], set[str]] = lambda separator: set()
    """The decimal marks that the other files of a set show, where they have this separator."""

    def fault(self, problem: str, hint: str = "") -> FileError:
        return FileError(f"Cannot read {str(self.path)!r}: {problem}", hint)

    def places(self, names: Sequence[str]) -> list[int]:
        """Where the wanted columns stand among the file's `names`."""
        present = {folded(name) for name in names}
        for name in self.text:
            if folded(name) not in present:
                raise self.fault(f"text= names {name!r}, which is not a column.", closest(name, names))
        wanted = Counter(chosen(names, self.columns))
        if twice := [name for name, count in wanted.items() if count > 1]:
            raise self.fault(
                f"more than one column is called {listing(twice)}.",
                "Rename them, or leave them out with columns=. If the names stand in another row, give it as header=.",
            )
        return [place for place, name in enumerate(names) if name in wanted]

    def keeps_text(self, name: str) -> bool:
        return any(folded(name) == folded(each) for each in self.text)

    def only(self, found: Sequence[str], asked: str | None, option: str, kind: str) -> str:
        """The one sheet or object that is meant."""
        if asked is not None:
            matches = [name for name in found if name == asked] or [n for n in found if folded(n) == folded(asked)]
            if len(matches) != 1:
                raise self.fault(f"it has no {kind} called {asked!r}.", closest(asked, found))
            return matches[0]
        if not found:
            raise self.fault(f"it holds no {kind}.")
        if len(found) > 1:
            raise self.fault(f"it holds more than one {kind}: {listing(found)}.", f"Choose one with {option}=.")
        return found[0]

    def is_among(self, names: Sequence[str]) -> bool:
        """Whether columns were named, and a table with these `names` has them all."""
        return bool(self.columns) and {folded(name) for name in self.columns or ()} <= set(map(folded, names))
