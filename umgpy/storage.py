"""Saving and loading models and fits, as JSON."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pydantic_core
from pydantic import ValidationError

from umgpy.data.text import decode
from umgpy.errors import ArgumentError, FileError, LimitError
from umgpy.files import PathLike, ending_of, require_path, write_file
from umgpy.grammar.base import describe
from umgpy.grammar.model import Model
from umgpy.grammar.saved import FORMAT_VERSION, Document
from umgpy.notation.source import as_written

if TYPE_CHECKING:
    from umgpy.results.fit import Fit

MAX_BYTES = 1_000_000_000
_OTHER_FORMATS = (".svg", ".pdf", ".png", ".html", ".tex", ".docx", ".csv", ".xlsx", ".parquet", ".sav", ".dta")


def save(model: "Model | Fit | str", path: PathLike) -> Path:
    """Write a model or a fit. A fit keeps its estimates and each cluster's effects, but none of the data's rows."""
    if (ending := ending_of(path)) in _OTHER_FORMATS:
        hint = "End the name in .json. Diagrams, tables and reports have their own save, as in draw(model).save(path)."
        raise ArgumentError(f"save writes JSON, not {ending}.", hint)
    graph, record = as_written(model), {}
    if not isinstance(model, Model | str):
        from umgpy.results.fit import Fit
        from umgpy.results.record import record_of

        if not isinstance(model, Fit):
            raise ArgumentError(f"save takes a model or a fit, not {type(model).__name__}.", "Give its .model.")
        graph = graph.replace(plates=model.graph.plates)  # with the labels of the clusters' ids
        record["fit"] = record_of(model, for_file=True).model_dump(mode="json")
    content = graph.model_dump(mode="json", exclude_defaults=True)
    # What decides an element's meaning is written even where it is the default.
    content["vertices"] = [
        {"name": v.name, "role": v.role} | own
        for v, own in zip(graph.vertices, content.get("vertices", ()), strict=True)
    ]
    content["edges"] = [{"kind": e.kind} | own for e, own in zip(graph.edges, content.get("edges", ()), strict=True)]
    content = {"format_version": FORMAT_VERSION, "badge": graph.badge} | content | record
    return write_file(path, _one_element_a_line(content))


def load(path: PathLike, data: Any = None) -> "Model | Fit":
    """Read what `save` wrote. With the `data` that it was made from, a fit can also do what needs its rows."""
    name = os.fspath(require_path(path))
    content = _read_json(name)
    version = content.get("format_version") if isinstance(content, dict) else None
    if version is None:
        raise FileError(f"{name!r} is not a umgpy file: it has no format_version.")
    if isinstance(version, int | float) and version > FORMAT_VERSION:
        raise FileError(
            f"{name!r} has format version {version}, and this umgpy reads up to version {FORMAT_VERSION}.",
            "Upgrade umgpy to open it.",
        )
    content.pop("$schema", None)  # which tells an editor where the schema is
    try:
        document = Document.model_validate(content)
    except ValidationError as error:
        raise FileError(f"{name!r} has an error at {describe(error)}") from None
    if document.fit is None:
        if data is not None:
            raise ArgumentError(f"data= has no effect, since {name!r} holds a model and no fit.")
        return document.graph()
    from umgpy.results.record import restore

    return restore(document.graph(), document.fit, data)


def _read_json(name: str) -> Any:
    try:
        with open(os.path.expanduser(name), "rb") as stream:
            if (size := os.fstat(stream.fileno()).st_size) > MAX_BYTES:
                raise LimitError(f"{name!r} has {size:,} bytes; the limit for a model file is {MAX_BYTES:,}.")
            content = stream.read(size)
    except (OSError, ValueError) as error:
        raise FileError(f"Cannot read {name!r}: {getattr(error, 'strerror', None) or error}.") from error
    try:
        return pydantic_core.from_json(decode(content, name))
    except ValueError as error:
        raise FileError(f"{name!r} is not JSON: {error}.") from None


def _one_element_a_line(content: dict[str, Any]) -> bytes:
    """JSON that reads and compares line by line."""
    parts = []
    for key, value in content.items():
        if isinstance(value, list) and value:
            text = b"[\n    " + b",\n    ".join(map(pydantic_core.to_json, value)) + b"\n  ]"
        else:
            text = pydantic_core.to_json(value)
        parts.append(b'  "' + key.encode() + b'": ' + text)
    return b"{\n" + b",\n".join(parts) + b"\n}\n"
