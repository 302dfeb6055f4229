"""Independent pieces of work, done here, in other processes or on a cluster, with equal results."""

import copyreg
import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, CancelledError
from dataclasses import dataclass
from functools import cached_property, lru_cache
from importlib.metadata import version
from itertools import islice
from typing import TYPE_CHECKING, Any, TypeVar

import cloudpickle
from joblib import Parallel, delayed

from smtom.errors import SmtomError, warn
from smtom.plugins import plugin_errors

if TYPE_CHECKING:
    from distributed import Client

_Result = TypeVar("_Result")
_Tasks = Iterable[tuple[Any, ...]]
_BATCH_SECONDS = 0.5  # Quicker tasks travel to a cluster together, in batches about this long.
_CONNECT_SECONDS = 10
_PAUSED_SECONDS = 30.0  # For which a cluster may stand still, with a worker short of memory.


@dataclass(frozen=True)
class Workers:
    """Where work is done. Results do not depend on it.

    Attributes:
        jobs: how many local processes do the work. With 1, this process does it all.
        scheduler: the address of a Dask scheduler, whose workers then do the work instead. They
            need this release of smtom, but none of our files.
    """

    jobs: int = 1
    scheduler: str | None = None

    def __post_init__(self) -> None:
        if self.jobs < 1:
            raise SmtomError(f"--jobs is a number of processes, 1 or more, not {self.jobs}.")
        if self.scheduler is not None and self.jobs > 1:
            raise SmtomError("Give --jobs or --scheduler, not both.")

    def check(self) -> None:
        """Refuse now, and not once there is work to send, if the scheduler cannot be used."""
        if self.scheduler is not None:
            _connect(self.scheduler).close()

    def map(self, function: Callable[..., _Result], tasks: _Tasks) -> Iterator[_Result]:
        """function(*task) for each task, in order. A worker keeps the function and its caches."""
        early: dict[int, _Result] = {}
        due = 0
        for number, result in self.completed(function, tasks):
            early[number] = result
            while due in early:
                yield early.pop(due)
                due += 1

    def completed(
        self, function: Callable[..., _Result], tasks: _Tasks
    ) -> Iterator[tuple[int, _Result]]:
        """Each task's number and result as it finishes. Tasks are taken as workers need them."""
        if self.scheduler is not None:
            return _on_cluster(self.scheduler, cloudpickle.dumps(function), enumerate(tasks))
        if self.jobs > 1:
            return _in_processes(self.jobs, cloudpickle.dumps(function), enumerate(tasks))
        return enumerate(function(*task) for task in tasks)


SERIAL = Workers()


def _in_processes(jobs: int, function: bytes, tasks: _Tasks) -> Iterator[tuple[int, Any]]:
    parallel = Parallel(
        jobs,
        backend="loky",  # Or else a caller's `parallel_config` could send the work elsewhere.
        return_as="generator_unordered",
        max_nbytes=None,
        initializer=_end_with,
        initargs=(os.getpid(),),
    )
    try:
        yield from parallel(delayed(_do_one)(function, *task) for task in tasks)
    except BrokenExecutor as error:
        raise SmtomError(
            "A worker process died, perhaps for lack of memory. Try fewer --jobs."
        ) from error


def _do_one(function: bytes, number: int, task: tuple[Any, ...]) -> tuple[int, Any]:
    with plugin_errors():  # The frames that show a plugin's line do not leave this process.
        return number, _unpack(function)(*task)


def _end_with(parent: int) -> None:
    """Stop this worker when its parent is killed, so that it does not keep a run locked."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    if os.name == "posix":
        threading.Thread(target=watch, daemon=True).start()


def _connect(address: str) -> "Client":
    try:
        from distributed import Client
    except ImportError:
        raise SmtomError(
            "--scheduler needs Dask: in a checkout, pip install '.[cluster]'."
        ) from None
    try:
        return Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise SmtomError(
            f"No Dask scheduler answers at {address!r} ({error}). Start one with `dask scheduler`, "
            "and give the address that it prints, such as tcp://host:8786."
        ) from None


def _on_cluster(
    address: str, function: bytes, tasks: Iterator[tuple[Any, ...]]
) -> Iterator[tuple[int, Any]]:
    """Each batch carries all it needs, so the scheduler can repeat any whose worker is lost."""
    with _connect(address) as client:
        from distributed import KilledWorker, as_completed
        from distributed.comm import CommClosedError

        running, release, size = as_completed(loop=client.loop), version("smtom"), 1
        try:
            if not client.nthreads():
                warn(f"The scheduler at {address} has no workers yet. Waiting for one.")
            while True:
                room = 2 * max(sum(client.nthreads().values()), 1)
                while running.count() < room and (batch := list(islice(tasks, size))):
                    packed = cloudpickle.dumps(batch)
                    running.add(client.submit(_do_batch, release, function, packed, pure=False))
                if running.is_empty():
                    return
                _wait(client, running.has_ready)
                results, seconds = cloudpickle.loads(next(running).result())
                size = max(1, min(2 * size, int(len(results) * _BATCH_SECONDS / (seconds + 1e-6))))
                yield from results
        except KilledWorker as error:
            raise SmtomError(
                f"Several workers of {address} died on the same task. Give them more memory."
            ) from error
        except Exception as error:
            # A client that knows of the loss fails in many ways, even with an AttributeError.
            broken = isinstance(error, CancelledError | CommClosedError | ConnectionError)
            if client.status == "running" and not broken:
                raise
            raise SmtomError(
                f"The scheduler at {address} was lost. Start it again, and repeat the command."
            ) from error


def _wait(client: "Client", ready: Callable[[], bool]) -> None:
    """Wait for a result. Dask pauses a worker that is short of memory, perhaps for ever."""
    asked = moving = time.monotonic()
    while not ready():
        time.sleep(0.005)
        if time.monotonic() - asked < _PAUSED_SECONDS / 10 or client.status != "running":
            continue
        asked, workers = time.monotonic(), client.scheduler_info(n_workers=-1)["workers"]
        paused = [address for address, worker in workers.items() if worker["status"] == "paused"]
        busy = any(w["metrics"].get("task_counts", {}).get("executing") for w in workers.values())
        if busy or not paused:
            moving = asked
        elif asked - moving > _PAUSED_SECONDS:
            raise SmtomError(
                f"Dask has paused {', '.join(paused)} for lack of memory, and no work is being "
                "done. Start the workers with a higher --memory-limit, or start fewer."
            )


def _do_batch(release: str, function: bytes, batch: bytes) -> bytes:
    if (own := version("smtom")) != release:
        raise SmtomError(f"A worker has smtom {own}. Install {release} there, as here.")
    call, tasks, began = _unpack(function), cloudpickle.loads(batch), time.monotonic()
    with plugin_errors():
        results = [(number, call(*task)) for number, task in tasks]
    return cloudpickle.dumps((results, time.monotonic() - began))


@lru_cache(1)
def _unpack(packed: bytes) -> Any:
    return cloudpickle.loads(packed)


def _cached_property(function: Callable[[Any], Any], name: str | None) -> cached_property[Any]:
    made = cached_property(function)
    made.attrname = name
    return made


# Users' classes travel by value, and on Python 3.11 a cached property holds a lock that cannot.
copyreg.pickle(cached_property, lambda found: (_cached_property, (found.func, found.attrname)))
