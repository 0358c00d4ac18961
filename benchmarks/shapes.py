"""What dynamic dims cost, against the same model compiled for one shape."""

import argparse
from contextlib import closing
from dataclasses import replace
from functools import partial

from benchmarks.catalog import HEADLINE_ROWS, NETWORKS, Row, Shape, TextEncoder
from benchmarks.compilation import compiled, loader
from benchmarks.pairs import compare
from benchmarks.table import Table
from benchmarks.worker import Worker


def neighbour(row: Row) -> Shape:
    if isinstance(NETWORKS[row.network], TextEncoder):
        return replace(row.shape, length=row.shape.length + 1)
    return replace(row.shape, batch=row.shape.batch + 1)


def report(options: argparse.Namespace) -> None:
    table = Table("Row", ["One shape ms", "Dynamic / one shape", "Changing / one shape"])
    for row in (row for row in HEADLINE_ROWS if row in options.rows):
        inputs = NETWORKS[row.network].inputs(row.shape)
        flags = [f"--shape={name}={','.join(map(str, x.shape))}" for name, x in inputs.items()]
        with (
            compiled(row.network, options, flags) as for_one,
            compiled(row.network, options) as for_all,
            closing(Worker(loader("tenon", row.network, for_one, options))) as fixed,
            closing(Worker(loader("tenon", row.network, for_all, options))) as dynamic,
        ):
            ways = [(fixed, row), (dynamic, row), (dynamic, replace(row, shape=neighbour(row)))]
            # Tenon's threads sleep after 2 ms.
            base, ratios = compare(
                [partial(worker.time_call, row, before, 0.003) for worker, before in ways], options
            )
        table.add(row.name, [f"{base * 1e3:.2f}", *(f"{ratio:.2f}" for ratio in ratios)])
