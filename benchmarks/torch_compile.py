"""`torch.compile` with default options on checkpoints as loaded, beside eager and Inductor."""

import argparse
import contextlib
import statistics
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarks.engines import TOLERANCE, error_of
from benchmarks.table import Table
from benchmarks.worker import SETTLING_SECONDS, WrongAnswerError, new_process
from tenon.debug.timing import time_calls

BERT = "dslim/bert-base-NER", "AutoModelForTokenClassification"
RESNET = "microsoft/resnet-50", "AutoModelForImageClassification"
CASES = {
    "bert-base-NER 1x12": (*BERT, (1, 12)),
    "bert-base-NER 1x128": (*BERT, (1, 128)),
    "resnet-50 1x224": (*RESNET, (1, 3, 224, 224)),
}
BACKENDS = ("tenon", None, "inductor")

_calls: dict[str, Callable[[], Any]] = {}


def _prepare(case: str, backend: str | None, threads: int) -> NDArray[Any]:
    """Compiles in the process of one backend, and returns the logits."""
    import torch
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    torch.set_num_threads(threads)
    torch.set_grad_enabled(False)
    # Otherwise the second length would get a graph with dynamic sizes.
    torch.compiler.reset()
    name, loader, shape = CASES[case]
    model = getattr(transformers, loader).from_pretrained(name)
    torch.manual_seed(0)
    inputs = torch.randint(1000, 20000, shape) if len(shape) == 2 else torch.randn(shape)
    compiled = torch.compile(model, backend=backend) if backend else model
    _calls[case] = lambda: compiled(inputs).logits
    return np.asarray(_calls[case]())


def _time_round(case: str, seconds: float) -> float:
    time.sleep(SETTLING_SECONDS)
    return statistics.median(time_calls(_calls[case], seconds))


def report(options: argparse.Namespace) -> None:
    titles = ["Tenon ms", "Eager ms", "Inductor ms", "Eager / Tenon", "Inductor / Tenon"]
    table = Table("torch.compile", titles)
    with contextlib.ExitStack() as stack:
        processes = [stack.enter_context(new_process()) for _ in BACKENDS]
        for case in CASES:
            compiles = [
                process.submit(_prepare, case, backend, options.threads)
                for process, backend in zip(processes, BACKENDS, strict=True)
            ]
            got, want, _ = (each.result() for each in compiles)
            if (error := error_of(got, want)) > TOLERANCE:
                raise WrongAnswerError(f"{case} is off by {error:.1e} of the largest value")
            rounds = [
                [each.submit(_time_round, case, options.seconds).result() for each in processes]
                for _ in range(options.rounds)
            ]
            ours, *others = map(min, zip(*rounds, strict=True))
            times = [f"{each * 1e3:.1f}" for each in (ours, *others)]
            table.add(case, [*times, *(f"{each / ours:.2f}" for each in others)])
