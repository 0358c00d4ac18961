"""Runs the subjects, and says how to repeat each."""

import dataclasses
import functools
import platform
import shlex
from collections.abc import Generator, Sequence
from pathlib import Path

import tenon
from tenon.suite import cache
from tenon.suite.preload import preload
from tenon.suite.processes import Job, Limits, run_jobs
from tenon.suite.results import Result
from tenon.suite.stages import Options, take_through
from tenon.suite.subjects import ROUTES, Subject
from tenon.support.files import private_folder


def run_subjects(
    subjects: Sequence[Subject], options: Options, jobs: int, limits: Limits, flags: Sequence[str]
) -> Generator[Result, None, None]:
    """`flags` are what each command needs to repeat the conditions of this run."""
    if not all(isinstance(each.source, Path) for each in subjects):
        # Exports are unpickled, so whoever can write there can run code here.
        with private_folder(options.cache) as folder:
            options = dataclasses.replace(options, cache=folder.resolve())
    to_export = [
        each
        for each in subjects
        if not isinstance(each.source, Path)
        and (options.is_fresh or not cache.folder_of(each, options.cache).exists())
    ]
    preload(subjects, to_export)

    def job_for(subject: Subject) -> Job:
        result = Result(*subject.key, shlex.join([*_command_for(subject), *flags]))
        work = functools.partial(take_through, subject, options)
        return Job(result, work, options.cache if subject in to_export else None)

    return run_jobs(map(job_for, subjects), jobs, limits)


def _command_for(subject: Subject) -> list[str]:
    route = ["--route", subject.route] if subject.route in ROUTES else []
    return ["tenon", "suite", subject.name, *route, *(["--full"] if subject.size == "full" else [])]


def environment(threads: int) -> dict[str, str]:
    versions = {name: cache.installed_version(name) for name in (*cache.EXPORTERS, "onnxruntime")}
    installed = {name: version for name, version in versions.items() if version}
    return {"tenon": tenon.__version__, **installed, "cpu": _cpu_name(), "threads": str(threads)}


def _cpu_name() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(names, platform.machine())
