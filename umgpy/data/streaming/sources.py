"""Files and Dask frames, as chunks of rows to fold over."""

import glob
import os
from collections import deque
from collections.abc import Callable, Collection, Iterator, Sequence, Sized
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeVar
from urllib.parse import unquote

import pandas as pd
import pyarrow as pa

from umgpy.arrays import keep_freed_memory
from umgpy.data.binding import no_rows
from umgpy.data.large import is_dask, is_many_files, is_parquet
from umgpy.data.names import chosen, folded
from umgpy.data.reading import ENDINGS, local_file, parquet_shape, read_chunks
from umgpy.data.streaming.tables import Tables
from umgpy.errors import ArgumentError, FileError, listing

MOST_VALUES_READ_WHOLE = 100_000_000
"""In the needed columns of one Parquet file. A fit in memory takes some 25 bytes for each."""
CHUNK_ROWS = 1 << 21
_CHUNK_VALUES = 1 << 23
_LONGER = 3
_MOST_THREADS = 3
_FIRST_ROWS = 1 << 16
_LEAST_MERGED = 1 << 23
_MERGED_AT_ONCE = 4

_Part = TypeVar("_Part", bound=Sized)
_Result = TypeVar("_Result")
Progress = Callable[[float | None], AbstractContextManager[Callable[[float], None]]]
"""Opens a bar of this length, and yields what moves it on."""


class Chunk(NamedTuple):
    frame: pd.DataFrame
    origin: str
    """Its file or partition, as an error names it."""
    start: int = 0


@dataclass(frozen=True)
class Files:
    paths: tuple[Path, ...]
    tables: Tables

    def first(self, columns: Collection[str] | None) -> Chunk:
        for chunk, _ in self._chunks(columns, _FIRST_ROWS, keep=True):
            if len(chunk.frame):
                return chunk
        raise no_rows({}, 0)

    def _chunks(self, columns: Collection[str] | None, rows: int, keep: bool = False) -> Iterator[tuple[Chunk, float]]:
        """With each one's share of its file's bytes."""
        for path in self.paths:
            keys, size, start = _partition_keys(path, columns), path.stat().st_size, 0
            for frame, total in self._frames(path, columns, keys, rows, keep):
                if absent := {name: key for name, key in keys.items() if folded(name) not in map(folded, frame)}:
                    frame = frame.assign(**absent)
                yield Chunk(frame, repr(str(path)), start), size * len(frame) / total if total else size
                start += len(frame)
                del frame  # so that the next takes its memory

    def _frames(
        self, path: Path, columns: Collection[str] | None, keys: Collection[str], rows: int, keep: bool
    ) -> Iterator[tuple[pd.DataFrame, int]]:
        """Each with the rows in the whole file. Only Parquet can be read a part at a time."""
        if is_parquet(path):
            own = None if columns is None else [name for name in columns if folded(name) not in map(folded, keys)]
            yield from read_chunks(path, own, rows)
        elif (frame := self.tables.read(path, columns, keep)) is not None:
            yield from ((frame.iloc[start : start + rows], len(frame)) for start in range(0, len(frame), rows))

    def fold(
        self,
        columns: Collection[str],
        summarise: Callable[[Chunk], _Part],
        merge: Callable[[Sequence[_Part]], _Part],
        progress: Progress,
        scattered: bool,
    ) -> _Part:
        """Where clusters are `scattered`, every chunk meets most of them, so fewer and longer chunks are quicker."""
        parts, held, merged = [], 0, 0
        rows = min(CHUNK_ROWS, _CHUNK_VALUES // len(columns)) * (_LONGER if scattered else 1)
        chunks = self._chunks(columns, rows)
        keep_freed_memory()
        with progress(sum(path.stat().st_size for path in self.paths)) as advance:
            for part, size in _side_by_side(lambda each: (summarise(each[0]), each[1]), chunks):
                parts.append(part)
                held += len(part)
                advance(size)
                # Waiting until the new parts outweigh the merged one keeps both the work and the memory linear.
                if len(parts) > 500 or held > max(2 * merged, _LEAST_MERGED):
                    parts, held = [merge(parts)], 0
                    merged = len(parts[0])
        pa.default_memory_pool().release_unused()  # for NumPy, which the merge and the search draw on
        return merge(parts)


def _side_by_side(function: Callable[[Any], _Result], items: Iterator[Any]) -> Iterator[_Result]:
    """Like `map`, but the next items are read while other threads work on a few, if Arrow may use several cores."""
    if (threads := min(pa.cpu_count(), _MOST_THREADS)) == 1:
        yield from map(function, items)
        return
    with ThreadPoolExecutor(threads) as pool:
        running = deque[Future[_Result]]()
        for item in items:
            running.append(pool.submit(function, item))
            if len(running) == threads:
                yield running.popleft().result()
        yield from (each.result() for each in running)


@dataclass(frozen=True, eq=False)
class Partitions:
    """Every task is a pure function of its inputs, so Dask can repeat those of a worker that is lost."""

    frame: Any

    def selected(self, columns: Collection[str] | None) -> Any:
        index = self.frame.index.name
        frame = self.frame.reset_index() if index is not None and index not in self.frame.columns else self.frame
        return frame[chosen(list(frame.columns), columns)]

    def first(self, columns: Collection[str] | None) -> Chunk:
        head = self.selected(columns).partitions[0].map_partitions(pd.DataFrame.head, _FIRST_ROWS)
        return Chunk(head.compute(), "partition 0")

    def fold(
        self,
        columns: Collection[str],
        summarise: Callable[[Chunk], _Part],
        merge: Callable[[Sequence[_Part]], _Part],
        progress: Progress,
        scattered: bool,
    ) -> _Part:
        import dask

        parts, joining = self.mapped(columns, summarise), shared(merge)
        while len(parts) > 1:
            starts = range(0, len(parts), _MERGED_AT_ONCE)
            parts = [dask.delayed(_merged)(joining, *parts[at : at + _MERGED_AT_ONCE]) for at in starts]
        with progress(None):
            return parts[0].compute()

    def mapped(self, columns: Collection[str], function: Callable[[Chunk], Any]) -> list[Any]:
        import dask

        task, partitions = shared(function), enumerate(self.selected(columns).to_delayed())
        return [dask.delayed(_on_partition)(task, frame, number) for number, frame in partitions]


Source = Files | Partitions


def shared(value: Any) -> Any:
    """One copy in Dask's graph for all tasks. Unlike scattered data, it outlives the workers that hold it."""
    import dask

    return dask.delayed(_Parcel(value).open, pure=False)()


class _Parcel:
    """Keeps Dask from taking apart the dataclasses and tuples inside."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def open(self) -> Any:
        return self.value


def _on_partition(summarise: Callable[[Chunk], _Part], frame: pd.DataFrame, number: int) -> _Part:
    return summarise(Chunk(frame, f"partition {number}"))


def _merged(merge: Callable[[Sequence[_Part]], _Part], *parts: _Part) -> _Part:
    return merge(parts)


def source_of(data: Any, ids: Collection[str] = ()) -> Source:
    if is_dask(data):
        return Partitions(data)
    paths = [path for each in (data if isinstance(data, list | tuple) else [data]) for path in files_of(each)]
    seen: set[Path] = set()
    for path in paths:
        if path.resolve() in seen:
            raise ArgumentError(f"{str(path)!r} is named twice, so its rows would count twice.", "Name it once.")
        seen.add(path.resolve())
    return Files(tuple(paths), Tables(paths, ids))


def is_too_large(data: Any, columns: Collection[str]) -> bool:
    """Whether the data are one Parquet file that should not be read whole."""
    if not is_parquet(data):
        return False
    rows, names = parquet_shape(data)
    return rows * min(len(columns), len(names)) > MOST_VALUES_READ_WHOLE


def files_of(data: Any) -> list[Path]:
    if not is_many_files(data):
        return [local_file(data)]
    name = os.path.expanduser(os.fsdecode(data))
    if not os.path.isdir(name):
        found = [file for match in sorted(glob.glob(name, recursive=True)) for file in _matched(Path(match))]
        if not found:
            raise FileError(f"No file matches {name!r}.")
        return list(dict.fromkeys(found))
    found = _in_folder(Path(name))
    if not found:
        raise FileError(f"The folder {name!r} holds no data file.")
    if len(endings := sorted({path.suffix.lower() for path in found})) > 1:
        raise FileError(
            f"The folder {name!r} holds {listing(endings)} files.",
            f"Say which are the data, as in {os.path.join(name, '*' + endings[0])!r}.",
        )
    return found


def _matched(path: Path) -> list[Path]:
    return _in_folder(path) if path.is_dir() else [path] * (path.name[0] != "_" or path.suffix.lower() in ENDINGS)


def _in_folder(folder: Path) -> list[Path]:
    """Spark and Dask keep their own records under names that start with a dot or an underscore."""
    inside = (path for path in sorted(folder.rglob("*")) if path.is_file() and path.suffix.lower() in ENDINGS)
    return [path for path in inside if not any(part[0] in "._" for part in path.relative_to(folder).parts)]


def _partition_keys(path: Path, columns: Collection[str] | None) -> dict[str, Any]:
    """A partitioned data set keeps some columns in its folders' names, as in year=2020/part-0.parquet."""
    pairs = (map(unquote, part.split("=", 1)) for part in path.parent.parts if "=" in part)
    wanted = {name: text for name, text in pairs if columns is None or folded(name) in map(folded, columns)}
    stored = set(map(folded, parquet_shape(path)[1])) if wanted and is_parquet(path) else ()
    return {name: _key(text) for name, text in wanted.items() if folded(name) not in stored}


def _key(text: str) -> Any:
    """A number only if it is written as programs write one, so that the ids 01 and 1 stay apart."""
    for kind in (int, float):
        with suppress(ValueError):
            if str(kind(text)) == text:
                return kind(text)
    return {"__HIVE_DEFAULT_PARTITION__": float("nan"), "true": True, "false": False}.get(text, text)
