"""The threads that share a loop.

Numba's own threading layers kill a forked child or abort under two callers, and Python's threads
take longer to wake than a mid-sized op takes to run. So these workers never touch the interpreter.
They spin briefly after a job, in case another follows, and then sleep on a lock.

A caller never waits for a worker to arrive: it does whatever nobody else has taken. If another
caller has the pool, it works alone.
"""

import sys
from dataclasses import dataclass
from enum import IntEnum

from .control import Variable, for_range, if_then, while_loop
from .cpu import CPU
from .float_mode import ieee_arithmetic
from .function import builder
from .memory import Memory, words
from .values import I32, I64, VOID, Index, Value, call, constant, minimum, word

MOST_THREADS = 256
# This many pause instructions take about a millisecond, which spans the Python between two layers.
_SPINS_BEFORE_SLEEP = 65536
_SPINS_BETWEEN_YIELDS = 256
_SPINS_BEFORE_YIELD = 2048


class Header(IntEnum):
    """The words that describe a launch. The loop's own parameters follow them."""

    LOOP = 0
    FIRST_TASK = 1
    TASKS = 2
    CHUNK = 3  # tasks that a thread takes at once
    POOL = 4  # 0 for a job too small to share, or to release the GIL for
    NONE = 5  # the address of None, to return


class Pool(IntEnum):
    """The words of the pool. Those that different threads write have cache lines of their own."""

    WANTED = 0
    WORKER_LOOP = 1
    TEAM_LOOP = 2
    STARTED = 3
    OPENMP = 4  # the address of GOMP_parallel while jobs are to run on its threads, or 0
    TAKEN = 8
    GENERATION = 16  # odd while a job is open
    JOB = 17
    THREADS = 18
    INSIDE = 24  # workers that may be reading the job
    ARRIVED = 25  # OpenMP's threads that have joined the job
    SLOTS = 32


class WorkerSlot(IntEnum):
    """The words that each thread has. The caller has slot 0."""

    NEXT_TASK = 0
    POOL = 1
    NUMBER = 2
    WAKE_LOCK = 3  # The worker sleeps by waiting for this lock.
    ASLEEP = 4
    SIZE = 8


POOL_WORDS = Pool.SLOTS + MOST_THREADS * WorkerSlot.SIZE


@dataclass(frozen=True)
class Worker:
    """The function that a worker thread runs for ever. Its only argument is its slot."""

    def emit(self, slot_address: Value, _second: Value, _third: Value) -> None:
        slot = words(slot_address)
        pool, number = words(slot.load(WorkerSlot.POOL)), slot.load(WorkerSlot.NUMBER)
        seen, spins = Variable(0), Variable(0)
        with ieee_arithmetic(), while_loop(lambda: constant(1).differs(0)):
            generation = _read(pool, Pool.GENERATION)
            with if_then(generation.differs(seen.get()) & (generation & 1).differs(0)):
                _change("add", pool, Pool.INSIDE, 1)
                # The caller closes the job and then waits for INSIDE, so it is safe if still open.
                still_open = _read(pool, Pool.GENERATION).equals(generation)
                with if_then(still_open), if_then(number < pool.load(Pool.THREADS)):
                    _take_tasks(pool, number)
                _change("sub", pool, Pool.INSIDE, 1)
            with if_then(generation.differs(seen.get()) & (number < _read(pool, Pool.WANTED))):
                spins.set(0)
            seen.set(generation)
            _pause()
            spins.set(spins.get() + 1)
            # Another library's thread may be waiting for this core.
            is_idle = spins.get() > _SPINS_BEFORE_YIELD
            with if_then(is_idle & (spins.get() % _SPINS_BETWEEN_YIELDS).equals(0)):
                _yield_core()
            with if_then(spins.get() > _SPINS_BEFORE_SLEEP):
                # A job that opens just now is done without this worker; the next one wakes it.
                _change("xchg", slot, WorkerSlot.ASLEEP, 1)
                call(
                    "PyThread_acquire_lock", I32, slot.load(WorkerSlot.WAKE_LOCK), constant(1, I32)
                )
                spins.set(0)


@dataclass(frozen=True)
class TeamMember:
    """What each of OpenMP's threads does with a job. It is given only the pool."""

    def emit(self, pool_address: Value, _second: Value, _third: Value) -> None:
        pool = words(pool_address)
        number = _change("add", pool, Pool.ARRIVED, 1)
        with if_then(number < pool.load(Pool.THREADS)):
            _take_tasks(pool, number)


def run_job(job: Memory) -> None:
    """Call `loop(job, first task, end task)` until all tasks are done.

    The job is the address of the launch, followed by the address of each array's data.
    """
    launch = words(job.load(0))
    pool = words(launch.load(Header.POOL))
    with ieee_arithmetic():
        with if_then(pool.address.equals(0)):
            _run_tasks(job, 0, launch.load(Header.TASKS))
        with if_then(pool.address.differs(0), likely=False):
            _run_without_gil(pool, job)


def _run_without_gil(pool: Memory, job: Memory) -> None:
    launch = words(job.load(0))
    tasks, chunk = launch.load(Header.TASKS), launch.load(Header.CHUNK)
    wanted = minimum(_read(pool, Pool.WANTED), (tasks + chunk - 1) // chunk)
    threads, openmp = Variable(0), _read(pool, Pool.OPENMP)
    with if_then(wanted > 1), if_then(_change("xchg", pool, Pool.TAKEN, 1).equals(0)):
        threads.set(wanted)
        with if_then(openmp.equals(0)):
            _start_workers(pool, wanted - 1)
            threads.set(minimum(wanted, pool.load(Pool.STARTED) + 1))
    interpreter = call("PyEval_SaveThread", I64)
    with if_then(threads.get().equals(0)):
        _run_tasks(job, 0, tasks)
    with if_then(threads.get() > 0):
        _divide(pool, job, threads.get())
        with if_then(openmp.equals(0)):
            _share(pool, threads.get())
        with if_then(openmp.differs(0)):
            pool.store(Pool.ARRIVED, 0)
            usual = constant(0, I32)
            call(openmp, VOID, pool.load(Pool.TEAM_LOOP), pool.address, usual, usual)
        _change("xchg", pool, Pool.TAKEN, 0)
    call("PyEval_RestoreThread", VOID, interpreter)


def _start_workers(pool: Memory, count: Value) -> None:
    """Start the workers that are missing, as far as the system allows."""
    with for_range(pool.load(Pool.STARTED), count):
        number = pool.load(Pool.STARTED) + 1
        slot, wake_lock = _slot(pool, number), call("PyThread_allocate_lock", I64)
        with if_then(wake_lock.differs(0)):
            call("PyThread_acquire_lock", I32, wake_lock, constant(1, I32))
            slot.store(WorkerSlot.POOL, pool.address)
            slot.store(WorkerSlot.NUMBER, number)
            slot.store(WorkerSlot.WAKE_LOCK, wake_lock)
            loop = pool.load(Pool.WORKER_LOOP)
            failed = call("PyThread_start_new_thread", I32, loop, slot.address).equals(-1)
            with if_then(~failed):
                pool.store(Pool.STARTED, number)
            with if_then(failed):
                call("PyThread_free_lock", VOID, wake_lock)


def _divide(pool: Memory, job: Memory, threads: Value) -> None:
    pool.store(Pool.JOB, job.address)
    pool.store(Pool.THREADS, threads)
    with for_range(0, threads) as number:
        _slot(pool, number).store(WorkerSlot.NEXT_TASK, _first_task(job, number, threads))


def _share(pool: Memory, threads: Value) -> None:
    _change("add", pool, Pool.GENERATION, 1)
    with for_range(1, threads) as number:
        slot = _slot(pool, number)
        with if_then(_change("xchg", slot, WorkerSlot.ASLEEP, 0).differs(0)):
            call("PyThread_release_lock", VOID, slot.load(WorkerSlot.WAKE_LOCK))
    _take_tasks(pool, constant(0))
    _change("add", pool, Pool.GENERATION, 1)
    spins = Variable(0)
    with while_loop(lambda: _read(pool, Pool.INSIDE).differs(0)):
        _pause()
        spins.set(spins.get() + 1)
        # The worker may be waiting for this very core.
        with if_then(spins.get() > _SPINS_BEFORE_YIELD):
            _yield_core()


def _take_tasks(pool: Memory, number: Value) -> None:
    """Do this thread's own share, which its cache may hold from last time, and then help out."""
    job, threads = words(pool.load(Pool.JOB)), pool.load(Pool.THREADS)
    chunk = words(job.load(0)).load(Header.CHUNK)
    with for_range(number, number + threads) as turn:
        owner = turn % threads
        slot, end = _slot(pool, owner), _first_task(job, owner + 1, threads)
        task = Variable(_change("add", slot, WorkerSlot.NEXT_TASK, chunk))
        with while_loop(lambda: task.get() < end):
            _run_tasks(job, task.get(), minimum(task.get() + chunk, end))
            task.set(_change("add", slot, WorkerSlot.NEXT_TASK, chunk))


def _first_task(job: Memory, number: Value, threads: Value) -> Value:
    return words(job.load(0)).load(Header.TASKS) * number // threads


def _run_tasks(job: Memory, first: Index, end: Value) -> None:
    launch = words(job.load(0))
    skipped = launch.load(Header.FIRST_TASK)
    call(launch.load(Header.LOOP), I64, job.address, skipped + first, skipped + end)


def _slot(pool: Memory, number: Value) -> Memory:
    return pool.at(number * WorkerSlot.SIZE + Pool.SLOTS)


def _read(memory: Memory, index: int) -> Value:
    return Value(builder().load_atomic(memory.pointer(index), "seq_cst", align=8))


def _change(operation: str, memory: Memory, index: int, operand: Index) -> Value:
    """Change a word atomically, and return what it was."""
    pointer = memory.pointer(index)
    return Value(builder().atomic_rmw(operation, pointer, word(operand).code, "seq_cst"))


def _yield_core() -> None:
    call("SwitchToThread" if sys.platform == "win32" else "sched_yield", I32)


def _pause() -> None:
    if CPU.x86:
        call("llvm.x86.sse2.pause", VOID)
