"""Pairs the engine under test with its reference."""

from collections.abc import Callable
from dataclasses import dataclass

from tenon.debug.comparison import Tolerance
from tenon.debug.engines import Engine, Reference
from tenon.debug.failure import Failure
from tenon.debug.graph import Graph, Part


@dataclass(frozen=True)
class Experiment:
    """An engine under test, beside its reference."""

    graph: Graph
    engine: Engine
    reference: Reference
    tolerance: Tolerance
    progress: Callable[[str], None]

    def check(self, part: Part) -> Failure | None:
        """What is wrong with the engine's results, as far as the reference can tell."""
        try:
            got = self.engine.run(part)
        except Failure as failure:
            return failure
        try:
            faults = self.tolerance.mismatches(got, self.reference.run(part))
        except Failure:
            return None
        return Failure("mismatch", "\n".join(faults)) if faults else None
