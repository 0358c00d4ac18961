"""A simulation of a call on more threads than this machine has: its bound on the speed-up."""

import math
import time
from dataclasses import dataclass, field

import numpy as np

from tenon.cli.calls import Call
from tenon.cli.profile import Kernel
from tenon.debug.schedule import finishing_time
from tenon.debug.timing import time_calls
from tenon.errors import Error
from tenon.support.arrays import Array
from tenon.support.text import table, time_text

# The runtime records no more kernels or pieces of one call.
MOST_RECORDS = 1_000_000
SHOWN_LINES = 20


class Recording:
    """The best time of each piece over some calls, with the kernels partitioned for `threads`."""

    def __init__(self, threads: int) -> None:
        self.threads = threads
        self.serial_seconds = math.inf
        # The kernel and the seconds of its pieces, for each launch of the last call.
        self.launches: list[tuple[int, Array]] = []

    def add_call(self, call: Call) -> None:
        session = call.session._native
        session.simulate_threads(self.threads)
        start = time.perf_counter()
        call.run()
        seconds = time.perf_counter() - start
        call.rewind()
        events, pieces = session.events(), session.pieces()
        if max(len(events), sum(map(len, pieces))) >= MOST_RECORDS:
            raise Error(f"cannot simulate a call that has {MOST_RECORDS:,} pieces or more")
        in_kernels = sum(end - start for _, start, end in events) / 1e9
        self.serial_seconds = min(self.serial_seconds, seconds - in_kernels)
        launches = [
            (event[0], np.array(times) / 1e9) for event, times in zip(events, pieces, strict=True)
        ]
        # Random numbers or state may send two calls down different paths.
        for (kernel, times), (earlier, best) in zip(launches, self.launches, strict=False):
            if (kernel, len(times)) == (earlier, len(best)):
                np.minimum(times, best, out=times)
        self.launches = launches


@dataclass
class Line:
    """Kernels that do the same work, or the time between kernels. Times are in seconds."""

    description: list[str]
    on_one_thread: float = 0
    simulated: float = 0
    work: float = 0
    """The sum over the pieces, which finer pieces may raise above the time on one thread."""
    pieces: list[int] = field(default_factory=list)
    """For each launch."""

    def lost(self, threads: int) -> float:
        return self.simulated - self.on_one_thread / threads


def simulate(call: Call, threads: int, seconds: float) -> list[Line]:
    one, many = Recording(1), Recording(threads)

    def record() -> None:
        """In turns, so that both see the same drift of the machine."""
        one.add_call(call)
        many.add_call(call)

    session = call.session._native
    session.set_profiling(True)
    try:
        time_calls(record, seconds)
    finally:
        session.simulate_threads(0)
        session.set_profiling(False)

    program, sizes = call.entry.summary["program"], call.sizes()
    lines: dict[int, Line] = {}
    alike: dict[object, Line] = {}
    for number in dict.fromkeys(number for number, _ in one.launches + many.launches):
        kernel = Kernel.of(program[number], sizes)
        line = Line([kernel.family, kernel.shape, kernel.name])
        lines[number] = alike.setdefault(kernel.work, line)
    for number, times in one.launches:
        lines[number].on_one_thread += times.sum()
    for number, times in many.launches:
        lines[number].simulated += finishing_time(times.tolist(), threads)
        lines[number].work += times.sum()
        lines[number].pieces.append(len(times))
    serial = many.serial_seconds
    return [*alike.values(), Line(["", "", "between kernels"], one.serial_seconds, serial, serial)]


def report(lines: list[Line], threads: int) -> str:
    on_one_thread = sum(line.on_one_thread for line in lines)
    simulated = sum(line.simulated for line in lines)

    def ratio(numerator: float, denominator: float) -> str:
        return f"{numerator / denominator:.2f}" if denominator else ""

    rows = [
        [
            time_text(max(line.lost(threads), 0)),
            time_text(line.simulated),
            ratio(line.on_one_thread, line.simulated),
            ratio(line.work, line.on_one_thread),
            len(line.pieces) or "",
            max(line.pieces, default=""),
            *line.description,
        ]
        for line in sorted(lines, key=lambda line: line.lost(threads), reverse=True)[:SHOWN_LINES]
    ]
    heading = ["lost", "time", "speed-up", "work", "runs", "pieces", "family", "result"]
    return (
        f"Simulation of {threads} threads: the speed-up is at most "
        f"{on_one_thread / simulated:.1f}, from {time_text(on_one_thread)} on one thread "
        f"to {time_text(simulated)}\n"
        "It leaves out the limit of memory bandwidth, and synchronisation.\n\n"
        + table([[*heading, "first node"], *rows])
    )
