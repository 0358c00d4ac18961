"""From the file to the first answer, in a new process that has imported its engine."""

import argparse
import importlib
import re
import time
from collections.abc import Callable
from pathlib import Path

from benchmarks.catalog import NETWORKS, Row
from benchmarks.compilation import compiled, loader
from benchmarks.engines import ENGINES, Run
from benchmarks.table import Table
from benchmarks.worker import new_process


def first_answer(engine: str, load: Callable[[], Run], row: Row) -> tuple[float, int]:
    """The seconds, and the peak of resident bytes with mapped pages."""
    # Tenon imports its modules when its names are first asked for.
    dir(importlib.import_module(engine))
    inputs = NETWORKS[row.network].inputs(row.shape)
    start = time.perf_counter()
    run = load()
    run(inputs)
    seconds = time.perf_counter() - start
    status = Path("/proc/self/status").read_text()
    return seconds, int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) * 1024


def report(options: argparse.Namespace) -> None:
    for row in (row for row in options.rows if row.network == "bert"):
        table = Table(row.name, ["First answer ms", "Peak resident MB"])
        with compiled(row.network, options) as compilation:
            for engine in options.engines:
                load = loader(engine, row.network, compilation, options)
                rounds = []
                for _ in range(options.rounds):
                    with new_process() as process:
                        rounds.append(process.submit(first_answer, engine, load, row).result())
                seconds, peak = min(rounds)
                table.add(ENGINES[engine], [f"{seconds * 1e3:.0f}", f"{peak / 1e6:.0f}"])
