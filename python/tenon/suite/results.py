"""A run's results, and the JSON file that stores them. docs/reference/suite.md describes it."""

import dataclasses
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tenon.errors import InputError, OptionError
from tenon.support.files import StrPath, replacing

FORMAT = "tenon-suite"
VERSION = 1

STAGES = ("export", "import", "compile", "run", "compare", "time")
STATUSES = ("passed", "wrong-export", "unsupported", "failed")
"""From best to worst."""

Key = tuple[str, str | None, str]


@dataclass
class Result:
    model: str
    size: str | None
    route: str
    command: str
    status: str = "failed"
    stage: str = STAGES[0]
    error: str | None = None
    reference: str | None = None
    shapes: int = 0
    difference: float | None = None
    model_bytes: int | None = None
    compile_seconds: float | None = None
    compile_cpu_seconds: float | None = None
    latency_seconds: float | None = None
    onnxruntime_latency_seconds: float | None = None
    inputs: str | None = None

    @property
    def key(self) -> Key:
        return self.model, self.size, self.route

    @property
    def title(self) -> str:
        return f"{self.model} (full)" if self.size == "full" else self.model


@dataclass(frozen=True)
class Criteria:
    """What decides a status, and so must be the same for results that share a report."""

    until: str
    rtol: float | None
    atol: float

    def __str__(self) -> str:
        rtol = "" if self.rtol is None else f" --rtol {self.rtol}"
        return f"--until {self.until}{rtol} --atol {self.atol}"


@dataclass
class Report:
    criteria: Criteria
    environments: list[dict[str, str]] = field(default_factory=list)
    shards: list[str] = field(default_factory=list)
    results: list[Result] = field(default_factory=list)

    def add(self, results: Iterable[Result]) -> None:
        """A result takes the place of an older one of the same model, size and route."""
        self.results = list({each.key: each for each in (*self.results, *results)}.values())

    def absorb(self, other: "Report", name: str) -> None:
        if other.criteria != self.criteria:
            raise OptionError(
                f"the results in '{name}' are for {other.criteria}, "
                f"and cannot share a report with those for {self.criteria}"
            )
        self.environments += [each for each in other.environments if each not in self.environments]
        self.shards += [each for each in other.shards if each not in self.shards]
        self.add(other.results)

    def missing_shards(self) -> list[str]:
        totals = sorted({int(shard.partition("/")[2]) for shard in self.shards})
        every = [f"{part}/{total}" for total in totals for part in range(1, total + 1)]
        return [shard for shard in every if shard not in self.shards]

    def save(self, path: StrPath) -> None:
        fields = {"format": FORMAT, "version": VERSION, **dataclasses.asdict(self)}
        with replacing(path) as file:
            file.write(json.dumps(fields, indent=1, allow_nan=False).encode() + b"\n")


def merge_reports(paths: Sequence[str]) -> Report:
    merged = load_report(paths[0])
    for path in paths[1:]:
        merged.absorb(load_report(path), path)
    return merged


def load_report(path: StrPath) -> Report:
    try:
        fields = json.loads(Path(path).read_bytes())
    except (ValueError, RecursionError) as error:
        raise InputError(f"'{path}' is not JSON: {error}") from None
    if not isinstance(fields, dict) or fields.get("format") != FORMAT:
        raise InputError(f"'{path}' is not a report of tenon suite")
    if (version := fields.get("version")) != VERSION:
        is_newer = isinstance(version, int) and version > VERSION
        raise InputError(
            f"'{path}' is a report of version {version}, and this Tenon reads version {VERSION}"
            + ("; upgrade Tenon" if is_newer else "")
        )
    try:
        report = Report(
            _decode(Criteria, fields["criteria"]),
            [{key: str(each[key]) for key in dict(each)} for each in fields["environments"]],
            list(fields["shards"]),
            [_decode(Result, each) for each in fields["results"]],
        )
        report.missing_shards()
        if report.criteria.until not in STAGES:
            raise ValueError(f"there is no stage '{report.criteria.until}'")
        for result in report.results:
            if result.status not in STATUSES or result.stage not in STAGES:
                raise ValueError(f"no result is '{result.status}' at the stage '{result.stage}'")
    except KeyError as error:
        raise InputError(f"the report '{path}' is damaged: it lacks {error}") from None
    except (AttributeError, TypeError, ValueError) as error:
        raise InputError(f"the report '{path}' is damaged: {error}") from None
    return report


def _decode(kind: Any, stored: Mapping[str, Any]) -> Any:
    """Skips unknown fields, so that adding one needs no new version."""
    # The first reports of version 1 lack this field.
    stored = {"inputs": None, **stored}
    values = {}
    for each in dataclasses.fields(kind):
        value = values[each.name] = stored[each.name]
        allowed: Any = each.type
        # Tools that rewrite JSON may turn 1.0 into 1.
        if not isinstance(
            0.0 if type(value) is int and isinstance(0.0, allowed) else value, allowed
        ):
            raise ValueError(f"'{each.name}' cannot be {json.dumps(value)}")
    return kind(**values)
