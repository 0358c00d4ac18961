"""What pytorch_conformance.py and pytorch_sweep.py share: choosing ops, and isolating each."""

import argparse
import atexit
import fnmatch
import gc
import hashlib
import json
import logging
import multiprocessing
import os
import resource
import traceback
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import torch

import tenon
from tenon.compiler.cache import cache_home
from tenon.compiler.child import COMPILER

CACHE = cache_home()
FAULTS = ("wrong", "crashes")
SECONDS_FOR_EACH_OP = 300


def start(
    parser: argparse.ArgumentParser, ops: Iterable[str]
) -> tuple[argparse.Namespace, list[str]]:
    """Parses the command line, and prepares the process. Returns the options and the chosen ops."""
    parser.add_argument("ops", nargs="*", help="names or glob patterns (default: all)")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    options = parser.parse_args()
    patterns = options.ops or ["*"]
    names = [name for name in ops if any(fnmatch.fnmatch(name, each) for each in patterns)]
    if not names:
        parser.error("no op matches")
    torch.set_num_threads(1)
    logging.disable(logging.CRITICAL)
    CACHE.mkdir(parents=True, exist_ok=True)
    return options, names


def in_parallel(work: Callable[[Any], Any], items: Iterable[Any], jobs: int) -> Iterator[Any]:
    """Run one op before this, so that the workers inherit all that PyTorch loads lazily."""
    # The workers then do not search the inherited objects for garbage.
    gc.freeze()
    # Some libraries report leaks if their objects outlive the interpreter.
    atexit.register(gc.unfreeze)
    with multiprocessing.get_context("fork").Pool(jobs) as pool:
        yield from pool.imap(work, items)


def fingerprint() -> str:
    """Changes with all that a verdict depends on."""
    digest = hashlib.sha256(torch.__version__.encode())
    sources = sorted(Path(tenon.__file__).parent.rglob("*.py"))
    judges = sorted(Path(__file__).parent.glob("[!t]*.py"))
    for path in (COMPILER, *judges, *sources):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


def apart(task: Callable[[], Any]) -> tuple[Any, int]:
    """Runs in a forked process, which has PyTorch loaded and may crash.

    Returns the answer, or None if there is none, and the exit status.
    """
    reading, writing = os.pipe()
    if (child := os.fork()) == 0:
        try:
            resource.setrlimit(resource.RLIMIT_CPU, (SECONDS_FOR_EACH_OP,) * 2)
            os.write(writing, json.dumps(task()).encode())
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(0)
    os.close(writing)
    with os.fdopen(reading) as pipe:
        answer = json.loads(pipe.read() or "null")
    return answer, os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
