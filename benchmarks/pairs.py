"""Compares ways of running one engine, which differ by less than a shared machine drifts."""

import argparse
import statistics
from collections.abc import Callable, Sequence

# Each of the usual rounds is cut into this many turns.
TURNS = 6


def compare(
    ways: Sequence[Callable[[float], float]], options: argparse.Namespace
) -> tuple[float, list[float]]:
    """The first way's time, and the ratio to it of each other way's: medians over short turns.

    A way takes the seconds that it may run for, and returns the time of a call.
    """
    seconds = options.seconds / (2 * TURNS)
    turns = [[way(seconds) for way in ways] for _ in range(options.rounds * TURNS)]
    ratios = zip(*([time / first for time in others] for first, *others in turns), strict=True)
    return statistics.median(turn[0] for turn in turns), [*map(statistics.median, ratios)]
