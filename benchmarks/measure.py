"""Clocks. Work in this process is timed in CPU seconds over all threads, so none gains by cores."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from tempfile import TemporaryFile
from typing import Any, NamedTuple, TypeVar

import click

_Result = TypeVar("_Result")


class Usage(NamedTuple):
    """What a process took, and what it printed."""

    wall: float
    cpu: float
    gigabytes: float
    output: str


def timed(work: Callable[[], _Result]) -> tuple[float, _Result]:
    """The CPU seconds of one call, and its result."""
    began = time.process_time()
    result = work()
    return time.process_time() - began, result


def typical(work: Callable[[], Any], repeats: int = 5) -> float:
    """The median CPU seconds of a call, after one that fills the caches."""
    work()
    return median(timed(work)[0] for _ in range(repeats))


def process(*arguments: object, cache: str, output: Path | None = None) -> Usage:
    """Run Python with a route cache. What it prints is returned, or left in the file `output`.

    Its peak memory starts from ours, so import no torch here.
    """
    command, began = [sys.executable, *map(str, arguments)], time.perf_counter()
    environment = os.environ | {"SMTOM_CACHE": cache}
    with output.open("w") if output else TemporaryFile("w+") as stream:
        with subprocess.Popen(command, stdout=stream, env=environment) as child:
            _, status, used = os.wait4(child.pid, 0)
        stream.seek(0)
        printed = "" if output else stream.read()
    if status:
        raise click.ClickException(f"This failed: {' '.join(command)}")
    peak = used.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Usage(time.perf_counter() - began, used.ru_utime + used.ru_stime, peak / 1e9, printed)


def interval(value: float, low: float, high: float, *, digits: int) -> str:
    """An estimate with its interval, as text."""
    return f"{value:.{digits}f} [{low:.{digits}f}, {high:.{digits}f}]"
