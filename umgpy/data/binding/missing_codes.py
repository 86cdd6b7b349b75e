"""Customary codes for a missing value, such as −99, that nobody declared. They are reported, never recoded."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from umgpy.data.binding.tally import Extremes
from umgpy.data.binding.values import Values
from umgpy.errors import listing
from umgpy.grammar.findings import Finding
from umgpy.grammar.writing import level_name

# Surveys fill a field with one digit, or count down from a field of nines, as in 888, 999, 998 and 997.
_FILLED = [int(digit * width) for digit in "6789" for width in range(2, 10)]
_FILLED += [10**width - less for width in range(2, 10) for less in (2, 3)]
_CODES = (*_FILLED, *(-code for code in _FILLED), -7, -8, -9, 99.9, 99.99, 999.9, 999.99, -99.9, -99.99, -999.9)
_WORDS = frozenset(
    ["NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", ".", "?", "inf", *(str(c) for c in _CODES if c < 0)]
)
_HINT = "If that is a code for a missing value, make it missing."


def missing_codes(values: Values) -> Iterator[Finding]:
    return Suspects.of(values).findings(values.name)


def missing_labels(name: str, labels: Iterable[object], role: str) -> Iterator[Finding]:
    """The same among a factor's levels or a plate's ids."""
    if found := [label for label in map(str, labels) if label in _WORDS]:
        message = f"{name!r} has the value {listing(found)}, which is analysed as {role}."
        yield Finding("missing code", name, message, _HINT, "warning")


@dataclass(frozen=True)
class Suspects:
    """How often each code occurs, and the other values."""

    codes: Counter[float]
    others: Extremes

    @classmethod
    def of(cls, values: Values) -> "Suspects":
        if values.extremes.low not in _CODES and values.extremes.high not in _CODES:
            return cls(Counter(), values.extremes)
        is_code = np.isin(values.data, _CODES)
        codes, counts = np.unique(values.data[is_code], return_counts=True)
        found = Counter(dict(zip(codes.tolist(), counts.tolist(), strict=True)))
        return cls(found, Extremes.of(values.data[~is_code & ~values.missing()]))

    def __add__(self, other: "Suspects") -> "Suspects":
        return Suspects(self.codes + other.codes, self.others + other.others)

    def findings(self, name: str) -> Iterator[Finding]:
        """Of the codes that lie far outside the other values."""
        low, high = self.others.low, self.others.high
        if self.others.count <= self.codes.total() or (width := high - low) <= 0:
            return
        # The second bound is for narrow ranges: among the years 95 and 96, 97 is no code.
        gaps = {code: max(low - code, code - high) for code in sorted(self.codes)}
        if far := [code for code, gap in gaps.items() if gap > max(width / 2, abs(code) / 10)]:
            yield Finding(
                "missing code",
                name,
                f"{name!r} is {' or '.join(map(level_name, far))} in {sum(self.codes[code] for code in far):,} row(s), "
                f"far from its other values, {low:g} to {high:g}. They are analysed as they stand.",
                _HINT,
                "warning",
            )
