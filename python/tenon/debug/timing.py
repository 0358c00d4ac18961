"""Times calls, of Tenon and of the engine that it is compared with."""

import os
import time
from collections.abc import Callable, Mapping

from tenon.compiler.child import Progress
from tenon.drop_in.foreign import original_session_class
from tenon.drop_in.options import DATA_FOLDER_ENTRY
from tenon.errors import Error
from tenon.support.arrays import Array

FEWEST_CALLS = 3


def time_calls(
    call: Callable[[], object],
    seconds: float,
    progress: Progress | None = None,
    rewind: Callable[[], None] = lambda: None,
) -> list[float]:
    """The time of each call made in about `seconds`, after a tenth of that to warm up.

    `rewind` follows each call, and is not timed.
    """
    warm = time.perf_counter() + seconds / 10
    while True:
        call()
        rewind()
        if time.perf_counter() >= warm:
            break
    times: list[float] = []
    end = time.perf_counter() + seconds
    while (start := time.perf_counter()) < end or len(times) < FEWEST_CALLS:
        call()
        times.append(time.perf_counter() - start)
        rewind()
        if progress:
            progress("timing", 0, 0)
    return times


def time_onnxruntime(
    path: str,
    names: list[str],
    inputs: Mapping[str, Array],
    threads: int,
    seconds: float,
    data_dir: str | None = None,
) -> tuple[list[Array], list[float]]:
    """Returns the outputs `names` and the call times. Run this in a short-lived process."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4
    if data_dir:
        options.add_session_config_entry(DATA_FOLDER_ENTRY, data_dir)
    try:
        session = original_session_class()(path, options, ["CPUExecutionProvider"])
        return session.run(names, inputs), time_calls(lambda: session.run(names, inputs), seconds)
    except Exception as error:
        raise Error(f"ONNX Runtime cannot run '{path}': {error}") from None
