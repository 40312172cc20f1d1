"""Ordered work on threads, on local processes or on a Dask cluster."""

import os
import threading
import time
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future, ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np

from hepnn.core.errors import HepnnError, import_extra
from hepnn.core.registry import Registrations

Item = TypeVar("Item")
Result = TypeVar("Result")

# Slurm, Grid Engine, LSF, PBS and HTCondor say here how many cores a job has.
_SLOT_VARIABLES = ("SLURM_CPUS_PER_TASK", "NSLOTS", "LSB_DJOB_NUMPROC", "NCPUS", "PYTHON_CPU_COUNT")


def _count_in(variable: str) -> int:
    """0 if it isn't a number. OpenMP allows a list, whose first counts."""
    text = os.environ.get(variable, "").partition(",")[0].strip()
    return int(text) if text.isdecimal() else 0


def slot_cores() -> int:
    """The cores granted to this process, which on a batch node are fewer than it has."""
    from loky import cpu_count  # it knows the affinity and a cgroup's quota

    return min(filter(None, [int(cpu_count()), *map(_count_in, _SLOT_VARIABLES)]))


def cores() -> int:
    """How many to work on. torchrun's OMP_NUM_THREADS is for each rank, and one reads for all."""
    threads = _count_in("OMP_NUM_THREADS") * (_count_in("LOCAL_WORLD_SIZE") or 1)
    return min(filter(None, [slot_cores(), threads]))


def reuse_freed_memory() -> None:
    """glibc hands freed memory back, and faults it in again for the next chunk, until it has seen
    one large block freed. This one is never touched, so it costs nothing."""
    np.empty(31 << 20, np.uint8)


def _call(_: Registrations, function: Callable[[Item], Result], item: Item) -> Result:
    """The registrations come first, since unpickling the rest may need them."""
    return function(item)


class Workers:
    """Threads of this process, one for each core."""

    remote = False
    """Whether work is pickled on its way."""

    def __init__(self, most: int | None = None) -> None:
        self.most = most

    @property
    def count(self) -> int:
        return min(cores(), self.most) if self.most else cores()

    @contextmanager
    def executor(self) -> Iterator[Executor]:
        reuse_freed_memory()
        pool = ThreadPoolExecutor(self.count)
        try:
            yield pool
        finally:
            pool.shutdown(cancel_futures=True)

    def finished(
        self, function: Callable[[Item], Result], items: Iterable[Item]
    ) -> Iterator[tuple[int, Result]]:
        """For a few long tasks: each one's position and result, as it ends."""
        with self.executor() as pool:
            futures = {
                pool.submit(_call, Registrations(), function, item): position
                for position, item in enumerate(items)
            }
            for future in as_completed(futures):
                yield futures[future], future.result()

    def map(self, function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """Like map. Few items are in flight, so memory stays bounded."""
        pending: deque[Future[Result]] = deque()
        with self.executor() as pool:
            for item in items:
                pending.append(pool.submit(_call, Registrations(), function, item))
                if len(pending) > self.count * (1 + self.remote):
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()


THREADS = Workers()
in_order = THREADS.map


def _die_with(parent: int) -> None:
    """A worker whose parent was killed would otherwise wait for ever."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


class Processes(Workers):
    """Processes that share this machine's cores. Unlike multiprocessing's, loky's don't run the
    caller's script again."""

    remote = True

    @contextmanager
    def executor(self) -> Iterator[Executor]:
        from loky import ProcessPoolExecutor

        names = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")
        threads = dict.fromkeys(names, str(cores() // self.count))
        pool = ProcessPoolExecutor(
            self.count, initializer=_die_with, initargs=(os.getpid(),), env=threads
        )
        try:
            yield pool
        except BrokenExecutor:
            raise HepnnError("a worker process was killed, perhaps for its memory") from None
        finally:
            pool.shutdown(kill_workers=True)


class Cluster(Workers):
    """A Dask client's workers. Dask runs a lost worker's tasks again, and each result is taken
    once, in order."""

    remote = True

    def __init__(self, client: Any) -> None:
        self.client = client

    @property
    def count(self) -> int:
        # An adaptive cluster starts with no workers, and grows with the tasks that wait.
        return max(int(sum(self.client.nthreads().values())), 8)

    @contextmanager
    def executor(self) -> Iterator[Executor]:
        from distributed import KilledWorker

        pool = self.client.get_executor(pure=False)
        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Sending large graph")
                yield pool
        except KilledWorker:
            raise HepnnError("a task killed several Dask workers; give them more memory") from None
        finally:
            pool.shutdown(wait=False)


@contextmanager
def workers_of(scheduler: Any) -> Iterator[Workers]:
    """`scheduler` is a Dask client, a scheduler's address, or None for this process."""
    if not isinstance(scheduler, str):
        yield THREADS if scheduler is None else Cluster(scheduler)
        return
    distributed = import_extra("distributed", "A scheduler", "dask")
    try:
        client = distributed.Client(scheduler, set_as_default=False)
    except (OSError, ValueError) as error:
        raise HepnnError(f"can't reach a Dask scheduler at {scheduler}: {error}") from None
    with client:
        yield Cluster(client)
