"""take many models through export, import, compile, run and compare"""

import argparse
import contextlib
import math
import signal
import sys
from collections.abc import Callable
from pathlib import Path

from tenon import _runtime
from tenon.cli.console import UsageError
from tenon.cli.model_options import add_threads_argument
from tenon.debug.comparison import ABSOLUTE_TOLERANCE
from tenon.errors import Error
from tenon.suite import cache
from tenon.suite.baseline import Changes, changes_since
from tenon.suite.folders import files_for
from tenon.suite.processes import Limits
from tenon.suite.report import markdown, outline, page, terminal
from tenon.suite.results import STAGES, Criteria, Report, load_report, merge_reports
from tenon.suite.run import environment, run_subjects
from tenon.suite.stages import Options
from tenon.suite.subjects import ROUTES, Subject, select
from tenon.support.files import protect, replacing
from tenon.support.text import printable, table

USUAL_SECONDS = 1800
# What the jobs may take together, unless the user says. The rest is for the system.
USUAL_MEMORY_SHARE = 0.8


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "names",
        nargs="*",
        metavar="NAME",
        help="a built-in model or a pattern of them; 'transformers/*' or 'timm/*'; hf:ID, timm:ID "
        "or OWNER/ID; an ONNX file or a folder of them (default: all built-in models)",
    )
    add = parser.add_argument_group("what to run").add_argument
    add(
        "--route",
        action="extend",
        type=_routes,
        metavar="A,B",
        help=f"{', '.join(ROUTES)} or all (default: onnx)",
    )
    add("--full", action="store_true", help="built-in models at their published sizes")
    add("--shard", type=_shard, metavar="K/N", help="only the Kth of N parts")
    add("--until", choices=STAGES, metavar="STAGE", help=f"the last of {', '.join(STAGES)}")
    add("--list", action="store_true", help="show what would run")
    add("--merge", nargs="+", metavar="JSON", help="run nothing, and report on these reports")

    add = parser.add_argument_group("how to run it").add_argument
    tolerance, limit = _number(float, False), _number(float, True)
    add("--rtol", type=tolerance, help="of a value's scale (default: 1e-4 for f32)")
    add("--atol", type=tolerance, help=f"default: {ABSOLUTE_TOLERANCE}")
    add("-j", "--jobs", type=_number(int, True), default=1, metavar="N", help="models at once")
    add("--timeout", type=limit, metavar="SECONDS", help=f"for a model (default: {USUAL_SECONDS})")
    add("--memory", type=limit, metavar="GB", help="for a model (default: most of its share)")
    add("--cache", type=Path, metavar="DIR", help="for exports (default: ~/.cache/tenon/suite)")
    add("--fresh", action="store_true", help="export again what the cache has")
    add("--resume", action="store_true", help="keep the results that the --json file has")
    add("--retry", action="store_true", help="as --resume, but run those that failed again")
    add_threads_argument(parser)

    add = parser.add_argument_group("reports").add_argument
    add("--json", metavar="FILE", help="written after each model")
    add("--markdown", metavar="FILE")
    add("--html", metavar="FILE")
    add("--baseline", metavar="JSON", help="list the changes, and fail only for a regression")


def _routes(text: str) -> list[str]:
    routes = list(ROUTES) if text == "all" else text.split(",")
    if not set(routes) <= set(ROUTES):
        raise argparse.ArgumentTypeError(f"expected {', '.join(ROUTES)} or all, not '{text}'")
    return routes


def _shard(text: str) -> tuple[int, int]:
    part, _, total = text.partition("/")
    if not (part.isdecimal() and total.isdecimal() and 1 <= int(part) <= int(total)):
        raise argparse.ArgumentTypeError(f"expected K/N with K from 1 to N, not '{text}'")
    return int(part), int(total)


def _number(kind: Callable[[str], float], is_positive: bool) -> Callable[[str], float]:
    def parse(text: str) -> float:
        with contextlib.suppress(ValueError, OverflowError):
            if math.isfinite(value := kind(text)) and (value > 0 if is_positive else value >= 0):
                return value
        least = "above 0" if is_positive else "of at least 0"
        raise argparse.ArgumentTypeError(f"expected a number {least}, not '{text}'")

    return parse


def execute(arguments: argparse.Namespace) -> None:
    if arguments.merge and (arguments.names or arguments.shard or arguments.list):
        raise UsageError("--merge runs nothing, so it takes no NAME, --shard or --list")
    if (arguments.resume or arguments.retry) and not arguments.json:
        raise UsageError("--resume and --retry need --json, the report to go on with")
    if arguments.list:
        print(table((each.name, each.route) for each in _subjects(arguments)))
        return
    # Load these first, so that a mistake shows before the long run.
    baseline = load_report(arguments.baseline) if arguments.baseline else None
    _check_outputs(arguments)

    report = merge_reports(arguments.merge) if arguments.merge else _run(arguments)
    changes = changes_since(baseline, report) if baseline else None
    if arguments.json:
        report.save(arguments.json)
    for name, render in ((arguments.markdown, markdown.render), (arguments.html, page.render)):
        if name:
            with replacing(name) as file:
                file.write(render(report, changes).encode())
    print(terminal.render(report, changes), flush=True)
    _judge(report, changes)


def _check_outputs(arguments: argparse.Namespace) -> None:
    paths = [*map(Path, filter(None, (arguments.json, arguments.markdown, arguments.html)))]
    for path in paths:
        if path.is_dir() or not path.parent.is_dir():
            raise UsageError(f"cannot write '{path}': it is a folder, or its folder is missing")
    files = [path.resolve() for path in paths if not _is_stream(path)]
    if len(set(files)) < len(files):
        raise UsageError("two reports would go to the same file")
    protect({Path(arguments.baseline or ""): "the baseline"}, *paths)
    protect(dict.fromkeys(map(Path, arguments.merge or ()), "a report to merge"), *paths)
    if not arguments.merge and any(map(Path.is_file, paths)):
        for subject in select(arguments.names, arguments.route or ["onnx"], arguments.full):
            if isinstance(subject.source, Path):
                protect(files_for(subject.source), *paths)


def _subjects(arguments: argparse.Namespace) -> list[Subject]:
    part, total = arguments.shard or (1, 1)
    subjects = select(arguments.names, arguments.route or ["onnx"], arguments.full)
    # A model's routes stay together, since they differ in cost much more than models do.
    names = set(list(dict.fromkeys(each.name for each in subjects))[part - 1 :: total])
    return [each for each in subjects if each.name in names]


def _run(arguments: argparse.Namespace) -> Report:
    subjects = _subjects(arguments)
    atol = ABSOLUTE_TOLERANCE if arguments.atol is None else arguments.atol
    criteria = Criteria(arguments.until or STAGES[-1], arguments.rtol, atol)
    threads = arguments.threads or max(_runtime.usable_cpus() // arguments.jobs, 1)
    shards = ["{}/{}".format(*arguments.shard)] if arguments.shard else []
    report = Report(criteria, [environment(threads)], shards)
    if (arguments.resume or arguments.retry) and Path(arguments.json).exists():
        report.absorb(load_report(arguments.json), arguments.json)
    done = {each.key for each in report.results if not arguments.retry or each.status != "failed"}
    waiting = [each for each in subjects if each.key not in done]

    folder = (arguments.cache or cache.usual_folder()).absolute()
    options = Options(criteria, folder, arguments.fresh, threads)
    flags = [
        word
        for name in ("until", "rtol", "atol", "timeout", "memory", "threads")
        if (value := getattr(arguments, name)) is not None
        for word in (f"--{name}", str(value))
    ]
    # The models' processes must end with this one.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    results = run_subjects(waiting, options, arguments.jobs, _limits(arguments), flags)
    with contextlib.closing(results):
        for count, result in enumerate(results, 1):
            report.add([result])
            if arguments.json and not _is_stream(Path(arguments.json)):
                report.save(arguments.json)
            line = f"{result.title}, {result.route}: {outline.outcome(result)}"
            print(f"[{count}/{len(waiting)}] {printable(line)}", file=sys.stderr, flush=True)
    order = {subject.key: at for at, subject in enumerate(subjects)}
    report.results.sort(key=lambda result: order.get(result.key, -1))
    return report


def _is_stream(path: Path) -> bool:
    return path.exists() and not path.is_file()


def _limits(arguments: argparse.Namespace) -> Limits:
    whole = _runtime.usable_memory()
    share = USUAL_MEMORY_SHARE * whole / arguments.jobs
    memory = arguments.memory * 1e9 if arguments.memory else share
    return Limits(arguments.timeout or USUAL_SECONDS, int(min(memory, whole)))


def _judge(report: Report, changes: Changes | None) -> None:
    total = len(report.results)
    if changes:
        if changes.regressions:
            raise Error(f"{len(changes.regressions)} of {total} got worse")
    elif failures := sum(result.status == "failed" for result in report.results):
        raise Error(f"{failures} of {total} failed")
    elif total and all(result.status == "unsupported" for result in report.results):
        raise Error("no exporter gave a file; try another --route")
