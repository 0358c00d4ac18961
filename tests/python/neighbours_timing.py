"""Times the libraries' programs from their second start, with and without `tenon exec`."""

import argparse
import statistics
import time
from pathlib import Path

from neighbours_programs import LAUNCHERS, PROGRAMS, run

MEASURE = Path(__file__).parent / "neighbours/measure.py"
PARTS = {"whole": "End to end", "opening": "Opening sessions", "running": "In the models"}


def measure(engine, program):
    start = time.perf_counter()
    seconds = run(engine, MEASURE, program)
    return seconds | {"whole": time.perf_counter() - start}


def main():
    parser = argparse.ArgumentParser(prog="make bench-neighbours ARGS=", description=__doc__)
    parser.add_argument("libraries", nargs="*", help=f"some of: {', '.join(PROGRAMS)}")
    parser.add_argument("--rounds", type=int, default=3, help="the best round counts")
    options = parser.parse_args()
    if options.rounds < 2:
        parser.error("--rounds must be at least 2, since the first may compile")
    if unknown := set(options.libraries) - set(PROGRAMS):
        parser.error(f"there is no program for {', '.join(unknown)}")

    print("Seconds on ONNX Runtime / on Tenon, and their ratio.\n")
    print(f"| Library | {' | '.join(PARTS.values())} |\n|{'---|' * (1 + len(PARTS))}")
    ratios = {part: [] for part in PARTS}
    for name in options.libraries or PROGRAMS:
        rounds = [
            [measure(engine, PROGRAMS[name]) for engine in LAUNCHERS] for _ in range(options.rounds)
        ]
        cells = []
        for part in PARTS:
            theirs, ours = (min(each[part] for each in runs) for runs in zip(*rounds, strict=True))
            ratios[part].append(theirs / ours)
            cells.append(f"{theirs:.3f} / {ours:.3f} = {theirs / ours:.2f}")
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
    means = (f"{statistics.geometric_mean(each):.2f}" for each in ratios.values())
    print(f"| Geometric mean | {' | '.join(means)} |")


if __name__ == "__main__":
    main()
