"""Telling data that are streamed from data that are read whole."""

import glob
import os
from pathlib import Path
from typing import Any

from umgpy.errors import UnsupportedError


def is_dask(data: Any) -> bool:
    return hasattr(data, "to_delayed") and getattr(data, "ndim", None) == 2 and hasattr(data, "columns")


def is_many_files(data: Any) -> bool:
    """A list of paths, a folder, or a pattern that is not itself a file's name."""
    if isinstance(data, list | tuple):
        return bool(data) and all(isinstance(each, str | os.PathLike) for each in data)
    if not isinstance(data, str | os.PathLike):
        return False
    name = os.path.expanduser(os.fsdecode(data))
    return os.path.isdir(name) or (glob.has_magic(name) and "://" not in name and not os.path.exists(name))


def is_parquet(path: Any) -> bool:
    return isinstance(path, str | os.PathLike) and Path(path).suffix.lower() in (".parquet", ".pq")


def loading_hint(data: Any) -> str:
    if is_dask(data):
        return "If the rows fit in memory, pass frame.compute(); or else a sample of whole clusters."
    return "If the rows fit in memory, read them with read_data or pandas and pass the frame."


def refuse_large(data: Any) -> None:
    """For whatever holds all rows at once."""
    if is_dask(data) or is_many_files(data):
        what = "a Dask frame" if is_dask(data) else "a folder, pattern or list of files"
        raise UnsupportedError(f"This needs all rows in memory, and only fit streams {what}.", loading_hint(data))
