"""Running many seeded replicates, here or on an executor, with the same result either way."""

import pickle
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, as_completed
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np

from umgpy.errors import ArgumentError

_Result = TypeVar("_Result")
_BATCHES = 50


def generator(rng: Any) -> np.random.Generator:
    try:
        return np.random.default_rng(rng)
    except (TypeError, ValueError):
        raise ArgumentError(f"rng={rng!r:.60} is neither a seed of 0 or more nor a NumPy generator.") from None


def require_executor(executor: Any) -> None:
    if executor is not None and not hasattr(executor, "submit"):
        raise ArgumentError("executor= takes a concurrent.futures executor.", "For Dask pass client.get_executor().")


def replicate(
    task: Callable[[np.random.Generator], _Result],
    count: int,
    rng: Any,
    executor: Executor | None = None,
    progress: str | None = None,
) -> list[_Result]:
    """Each replicate has its own stream of random numbers, so the number of workers changes nothing.

    For an executor with processes the task must be picklable. `progress` is the title of the bar.
    """
    require_executor(executor)
    if executor is not None:
        _require_sendable(task, executor)
    seeds = np.random.SeedSequence(generator(rng).integers(2**63, size=4).tolist()).spawn(count)
    size = 1 if executor is None else -(-count // _BATCHES)
    batches = [seeds[first : first + size] for first in range(0, count, size)]
    with progress_bar(progress, count) as advance:
        if executor is None:
            results = []
            for batch in batches:
                results += _run(task, batch)
                advance(1)
            return results
        # A Dask client stands for its executor.
        pool = executor.get_executor(pure=False) if hasattr(executor, "get_executor") else executor
        futures = [pool.submit(_run, task, batch) for batch in batches]
        try:
            for future in as_completed(futures):
                advance(len(future.result()))
        finally:
            for future in futures:
                future.cancel()
        return [result for future in futures for result in future.result()]


def _require_sendable(task: Any, executor: Executor) -> None:
    from concurrent.futures import ProcessPoolExecutor  # which loads multiprocessing

    if not isinstance(executor, ProcessPoolExecutor):
        return
    try:
        pickle.dumps(task)
    except (pickle.PicklingError, AttributeError, TypeError) as error:
        raise ArgumentError(
            f"The work cannot be sent to other processes: {error}.",
            "Define statistic= with def at the top of a module, or use threads or Dask, which take a lambda.",
        ) from error


def _run(task: Callable[[np.random.Generator], _Result], seeds: Sequence[np.random.SeedSequence]) -> list[_Result]:
    return [task(np.random.default_rng(seed)) for seed in seeds]


def is_watched() -> bool:
    """Whether a person is likely to see a progress bar: in a terminal or a notebook."""
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


@contextmanager
def progress_bar(title: str | None, total: float | None) -> Iterator[Callable[[float], None]]:
    """Yields a function that moves the bar on. There is no bar without a title, or in a log."""
    if title is None or not is_watched():
        yield lambda steps: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(title, total=total)
        yield lambda steps: bar.advance(task, steps)
