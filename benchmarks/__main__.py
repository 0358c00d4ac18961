"""Times Tenon beside ONNX Runtime and OpenVINO. docs/performance.md has the method."""

import argparse
import fnmatch
import os
import re
import sys
from pathlib import Path

from benchmarks import (
    attention,
    cache,
    chart,
    experts,
    pipelines,
    precision,
    scaling,
    shapes,
    simulation,
    speed,
    startup,
    torch_compile,
    trees,
)
from benchmarks.catalog import HEADLINE_ROWS, ROWS
from benchmarks.engines import ENGINES
from benchmarks.generation import batching, memory, tokens, widths

STUDIES = {
    "shapes": shapes.report,
    "scaling": scaling.report,
    "simulation": simulation.report,
    "attention": attention.report,
    "experts": experts.report,
    "trees": trees.report,
    "torch.compile": torch_compile.report,
    "startup": startup.report,
    "precision": precision.report,
    "pipelines": pipelines.report,
    "tokens": tokens.report,
    "batching": batching.report,
    "memory": memory.report,
    "llama.cpp": widths.report_speed,
    "quantisation": widths.report_quality,
}


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="make bench ARGS=", description=__doc__)
    names = ", ".join(row.name for row in ROWS)
    parser.add_argument("rows", nargs="*", help=f"models, rows or glob patterns, of: {names}")
    parser.add_argument("--engines", nargs="+", choices=ENGINES, default=list(ENGINES))
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3, help="the best round's median counts")
    parser.add_argument("--seconds", type=float, default=2, help="the length of a round")
    parser.add_argument("--target", help="the CPU that Tenon compiles for")
    parser.add_argument(
        "--map-weights", dest="copy_weights", action="store_false", help="Tenon's load option"
    )
    parser.add_argument(
        "--studies", nargs="*", choices=STUDIES, help="by default all, unless rows are named"
    )
    parser.add_argument(
        "--tables",
        nargs="*",
        choices=speed.TABLES,
        default=list(speed.TABLES),
        help="32: all engines in f32; 16: Tenon's --precision 16, and the rivals as installed; "
        "kinds: a model for each kind of kernel; unseen: architectures that Tenon was not tuned on",
    )
    parser.add_argument(
        "--no-table", dest="tables", action="store_const", const=(), help="run only the studies"
    )
    parser.set_defaults(precision=32)
    parser.add_argument(
        "--text",
        type=Path,
        default=Path("/usr/share/common-licenses/CC0-1.0"),
        help="what perplexity is measured on",
    )
    parser.add_argument("--chart", type=Path, metavar="SVG", help="draw the headline rows")
    options = parser.parse_args()
    if options.studies is None:
        options.studies = [] if options.rows or options.engines != list(ENGINES) else list(STUDIES)
    if min(options.threads, options.rounds, options.seconds) <= 0:
        parser.error("--threads, --rounds and --seconds must be positive")

    chosen = set()
    for pattern in options.rows or ["*"]:
        matches = {row for row in ROWS if fnmatch.filter((row.name, row.network), pattern)}
        if not matches:
            parser.error(f"no row matches '{pattern}'; the rows are {names}")
        chosen |= matches
    options.rows = [row for row in ROWS if row in chosen]
    return options


def main() -> int:
    options = parse_options()
    tabled = [row for name in options.tables for row in speed.TABLES[name].rows]
    networks = [row.network for row in options.rows if row in tabled]
    try:
        cache.export(networks)
        for network in networks:
            cache.onnx_file(network)
    except cache.ExportError as error:
        sys.exit(str(error))

    cpus = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    print(f"{cpus[0] if cpus else os.uname().machine}, {options.threads} threads")
    for name in options.tables:
        results = speed.report(speed.TABLES[name], options)
        if options.chart and results and name == "32":
            options.chart.write_text(chart.draw(speed.gains_of(results, HEADLINE_ROWS)))
        if any("tenon" in result.faults for result in results):
            return 1
    for study in options.studies:
        STUDIES[study](options)
    return 0


if __name__ == "__main__":
    sys.exit(main())
