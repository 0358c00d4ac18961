"""A simulation of a call on more threads than this machine has: its bound on the speed-up."""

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


@dataclass
class Launch:
    """One run of a kernel. Times are in seconds."""

    kernel: int
    gap: float
    """The serial time since the kernel before."""
    pieces: Array


class Recording:
    """The best time of each piece over some calls, with the kernels partitioned for `threads`."""

    def __init__(self, threads: int) -> None:
        self.threads = threads
        self.launches: list[Launch] = []

    @property
    def serial_seconds(self) -> float:
        return sum(launch.gap for launch in self.launches)

    def add_call(self, call: Call) -> None:
        session = call.session._native
        session.simulate_threads(self.threads)
        call.run()
        call.rewind()
        events, pieces = session.events(), session.pieces()
        if max(len(events), sum(map(len, pieces))) >= MOST_RECORDS:
            raise Error(f"cannot simulate a call that has {MOST_RECORDS:,} pieces or more")
        launches, last_end = [], 0
        for (kernel, start, end), times in zip(events, pieces, strict=True):
            launches.append(Launch(kernel, (start - last_end) / 1e9, np.array(times) / 1e9))
            last_end = end
        # Random numbers or state may send two calls down different paths.
        for new, best in zip(launches, self.launches, strict=False):
            if (new.kernel, len(new.pieces)) == (best.kernel, len(best.pieces)):
                new.gap, new.pieces = min(new.gap, best.gap), np.minimum(new.pieces, best.pieces)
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
    for number in dict.fromkeys(launch.kernel for launch in one.launches + many.launches):
        kernel = Kernel.of(program[number], sizes)
        line = Line([kernel.family, kernel.shape, kernel.name])
        lines[number] = alike.setdefault(kernel.work, line)
    for launch in one.launches:
        lines[launch.kernel].on_one_thread += launch.pieces.sum()
    for launch in many.launches:
        line = lines[launch.kernel]
        line.simulated += finishing_time(launch.pieces.tolist(), threads)
        line.work += launch.pieces.sum()
        line.pieces.append(len(launch.pieces))
    serial = many.serial_seconds
    return [*alike.values(), Line(["", "", "between kernels"], one.serial_seconds, serial, serial)]


def report(lines: list[Line], threads: int) -> str:
    on_one_thread = sum(line.on_one_thread for line in lines)
    simulated = sum(line.simulated for line in lines)
    if not simulated:
        return f"Simulation of {threads} threads: the call runs no kernel"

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
