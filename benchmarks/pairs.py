"""Compares ways of running one engine, which differ by less than a shared machine drifts."""

import argparse
import statistics
import time
from collections.abc import Callable, Sequence

# For each of the usual rounds.
FEWEST_TURNS = 10


def compare(
    ways: Sequence[Callable[[], float]], options: argparse.Namespace
) -> tuple[float, list[float]]:
    """The first way's time, and the ratio to it of each other way's: medians over many turns.

    A way returns the time of one call, so that the calls of a turn see the same drift.
    """
    for way in ways:
        way()
    end = time.perf_counter() + options.rounds * options.seconds * len(ways)
    turns: list[list[float]] = []
    while time.perf_counter() < end or len(turns) < options.rounds * FEWEST_TURNS:
        turns.append([way() for way in ways])
    ratios = zip(*([other / first for other in others] for first, *others in turns), strict=True)
    return statistics.median(turn[0] for turn in turns), [*map(statistics.median, ratios)]
