import multiprocessing
import os

import pytest

from tests.processes import run_python

needs_posix = pytest.mark.skipif(os.name != "posix", reason="needs fork and signals")

# Large enough for the Numba back end to share it among threads.
LARGE_OP = """
    x = np.random.default_rng(0).standard_normal(1 << 21, np.float32)
    expected = x.astype("float8_e4m3fn").tobytes()

    def is_right(device="numba"):
        return ops.cast(x, dtype="float8_e4m3fn", device=device).tobytes() == expected
"""

IN_A_CHILD = """
    import os, signal

    def status_of_a_child(check):
        if (child := os.fork()) == 0:
            signal.alarm(120)  # turns a deadlock into a status
            try:
                os._exit(0 if check() else 1)
            finally:
                os._exit(2)
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
"""


@pytest.mark.parametrize("method", multiprocessing.get_all_start_methods())
def test_workers_give_the_parent_s_values(method):
    source = f"""{LARGE_OP}
    import multiprocessing
    from concurrent.futures import ProcessPoolExecutor

    assert is_right("numba") and is_right("sim:0")
    with ProcessPoolExecutor(2, multiprocessing.get_context({method!r})) as pool:
        calls = [
            pool.submit(ops.cast, x, dtype="float8_e4m3fn", device=oy.as_device(device))
            for device in ("numba", "numba", "sim:0", "numpy")
        ]
        print([call.result().tobytes() == expected for call in calls], is_right())
    """
    assert run_python(source).stdout == "[True, True, True, True] True\n"


@needs_posix
def test_a_forked_child_can_use_threads_and_fork_again():
    source = f"""{LARGE_OP}{IN_A_CHILD}
    from concurrent.futures import ThreadPoolExecutor

    def from_two_threads():
        with ThreadPoolExecutor(2) as pool:
            return all(pool.map(is_right, ["numba"] * 8))

    def in_the_child():
        return is_right() and from_two_threads() and status_of_a_child(is_right) == 0

    print(is_right(), status_of_a_child(in_the_child), from_two_threads())
    """
    assert run_python(source).stdout == "True 0 True\n"


@needs_posix
@pytest.mark.parametrize(
    "activity",
    [
        "is_right('numba')",
        "is_right('sim:0')",
        "oy.register_kernel('cast', 'numpy', 'complex64', lambda x, *, dtype: x).undo()",
    ],
)
def test_a_fork_while_another_thread_is_busy(activity, tmp_path):
    """The first fork meets an import or, since the cache is empty, a compile."""
    source = f"""{LARGE_OP}{IN_A_CHILD}
    import threading

    started, done = threading.Event(), threading.Event()

    def keep_busy():
        started.set()
        while not done.is_set():
            assert {activity} is not False

    def check():
        return is_right("numba") and is_right("sim:0")

    thread = threading.Thread(target=keep_busy)
    thread.start()
    started.wait()
    statuses = {{status_of_a_child(check) for _ in range(3)}}
    check()
    statuses |= {{status_of_a_child(check) for _ in range(15)}}
    print(statuses, thread.is_alive())
    done.set()
    """
    assert run_python(source, NUMBA_CACHE_DIR=tmp_path).stdout == "{0} True\n"


@needs_posix
@pytest.mark.parametrize(
    "work",
    [
        "while True: is_right('numba')",
        "while True: is_right('numpy')",
        "while True: is_right('sim:0')",
        "ops.abs_max(endless, device='numba')",
    ],
)
def test_ctrl_c_stops_the_work_and_the_next_op_is_right(work):
    source = f"""{LARGE_OP}
    import os, signal, threading

    # Overlapping windows: as much work as a mapped file of 16 TiB, in a little memory.
    endless = np.lib.stride_tricks.as_strided(x, (1 << 13, 1 << 13, 1 << 16), (4, 4, 4))
    ops.abs_max(endless[:32, :32]), is_right()  # compiles, so that the signal meets a loop
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.alarm(60)  # ends the process if Ctrl-C doesn't end the work
    try:
        threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
        {work}
    except KeyboardInterrupt:
        print([is_right(device) for device in ("numba", "numpy", "sim:0")])
    """
    assert run_python(source).stdout == "[True, True, True]\n"


@pytest.mark.parametrize(("ending", "status"), [("", 0), ("raise SystemExit(3)", 3)])
def test_exit_with_device_work_queued_is_quiet(ending, status):
    source = f"""
    x = oy.to_device(np.ones(1 << 18, np.float32), "sim:0")
    stream = oy.Stream("sim:0")
    with oy.use_stream(stream):
        results = [ops.multiply(x, 2.0) for _ in range(5)]
        pending = oy.to_host(results[-1], non_blocking=True)
    results.append(results)  # a cycle, which is collected after the modules are gone
    print(stream.query())
    {ending}
    """
    done = run_python(source, status=status)
    assert (done.stdout, done.stderr) == ("False\n", "")


def test_exit_while_a_daemon_thread_is_inside_an_op_is_quiet():
    source = f"""{LARGE_OP}
    import threading

    warm = threading.Event()

    def keep_busy():
        while is_right():
            warm.set()

    threading.Thread(target=keep_busy, daemon=True).start()
    print(warm.wait())
    """
    done = run_python(source)
    assert (done.stdout, done.stderr) == ("True\n", "")


def test_ops_work_in_an_exit_handler():
    source = f"""{LARGE_OP}
    import atexit

    atexit.register(lambda: print(is_right("numba"), is_right("sim:0")))
    """
    assert run_python(source).stdout == "True True\n"


@pytest.mark.parametrize("function", ["register_error_bound", "Backend.kernel"])
def test_ctrl_c_while_the_built_in_modules_load_does_no_lasting_harm(function):
    program = f"""
        import itertools, signal, sys

        calls = itertools.count(1)

        def interrupt(frame, event, _):
            is_wanted = event == "call" and frame.f_code.co_qualname == "{function}"
            if is_wanted and next(calls) == 5:
                sys.setprofile(None)
                signal.raise_signal(signal.SIGINT)

        def work():
            return ops.relu([-1.0, 2.0], device="numpy").tolist()

        signal.signal(signal.SIGINT, signal.default_int_handler)
        sys.setprofile(interrupt)
        try:
            work()
        except KeyboardInterrupt:
            print("interrupted", work())
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    """
    assert run_python(program).stdout.strip() == "interrupted [0.0, 2.0]"
