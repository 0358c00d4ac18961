"""How much faster each engine is on all its threads than on one."""

import argparse
from contextlib import closing
from functools import partial

from benchmarks.compilation import compiled, loader
from benchmarks.engines import ENGINES
from benchmarks.pairs import compare
from benchmarks.table import Table
from benchmarks.worker import Worker


def report(options: argparse.Namespace) -> None:
    table = Table(f"{options.threads} threads / 1", [ENGINES[name] for name in options.engines])
    for row in (row for row in options.rows if row.network in ("bert", "resnet50")):
        gains = []
        with compiled(row.network, options) as compilation:
            for engine in options.engines:
                with (
                    closing(Worker(loader(engine, row.network, compilation, options, 1))) as one,
                    closing(Worker(loader(engine, row.network, compilation, options))) as several,
                ):
                    ways = [partial(worker.time_call, row, row) for worker in (several, one)]
                    _, [gain] = compare(ways, options)
                gains.append(f"{gain:.2f}")
        table.add(row.name, gains)
