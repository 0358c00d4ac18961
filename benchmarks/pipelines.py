"""Pipelines of transformers on `tenon.from_pretrained`, against the same on eager PyTorch."""

import argparse
import math
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

import tenon
from benchmarks.generation import speech
from benchmarks.generation.tokens import PASSAGE
from benchmarks.table import Table
from benchmarks.worker import SETTLING_SECONDS, new_process

TEXT = PASSAGE.partition(": ")[2]
NEWS = "Clara Hoffmann of the Red Cross flew from Berlin to Nairobi on Monday to meet Peter Otieno."
RATE = 16000
# For scores and embeddings. Labels, tokens and timestamps must be equal.
TOLERANCE = 1e-3

Run = Callable[[], Any]


def _pipeline(task: str, name: str, model: Any, *parts: str) -> Any:
    import transformers

    loaders = {
        "tokenizer": transformers.AutoTokenizer,
        "image_processor": transformers.AutoImageProcessor,
        "feature_extractor": transformers.AutoFeatureExtractor,
    }
    loaded = {part: loaders[part].from_pretrained(name) for part in parts}
    return transformers.pipeline(task, model, device="cpu", **loaded)


def _on_text(task: str, text: str, name: str, model: Any, **options: Any) -> Run:
    return partial(_pipeline(task, name, model, "tokenizer"), text, **options)


def _answer(name: str, model: Any) -> Run:
    """transformers has no pipeline for this any more, nor for translation."""
    import torch
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(name)

    def run() -> Any:
        inputs = tokenizer("Who took over the workshop?", TEXT, return_tensors="pt")
        with torch.no_grad():
            result = model(**inputs)
        span = slice(result.start_logits.argmax(), result.end_logits.argmax() + 1)
        return tokenizer.decode(inputs.input_ids[0, span]), result.start_logits[0].tolist()

    return run


def _translate(name: str, model: Any) -> Run:
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(name)

    def run() -> Any:
        inputs = tokenizer(PASSAGE, return_tensors="pt")
        return tokenizer.batch_decode(model.generate(**inputs, num_beams=4, max_new_tokens=48))

    return run


def _classify_image(name: str, model: Any) -> Run:
    from PIL import Image

    image = Image.effect_mandelbrot((320, 240), (-2, -1, 1, 1), 50).convert("RGB")
    return partial(_pipeline("image-classification", name, model, "image_processor"), image)


def _chat(name: str, model: Any) -> Run:
    messages = [{"role": "user", "content": "How does a lighthouse work?"}]
    chat = _pipeline("text-generation", name, model, "tokenizer")
    return partial(chat, messages, max_new_tokens=32, do_sample=False)


def _transcribe(name: str, model: Any) -> Run:
    task = "automatic-speech-recognition"
    listen = _pipeline(task, name, model, "tokenizer", "feature_extractor")
    return partial(listen, speech.speak(RATE), return_timestamps=True)


@dataclass(frozen=True)
class Task:
    model: str
    kind: str
    prepare: Callable[[str, Any], Run]


TASKS = {
    "classification": Task(
        "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
        "AutoModelForSequenceClassification",
        partial(_on_text, "text-classification", TEXT),
    ),
    "NER": Task(
        "dslim/bert-base-NER", "AutoModelForTokenClassification", partial(_on_text, "ner", NEWS)
    ),
    "questions": Task(
        "distilbert/distilbert-base-cased-distilled-squad", "AutoModelForQuestionAnswering", _answer
    ),
    "embeddings": Task(
        "sentence-transformers/all-MiniLM-L6-v2",
        "AutoModel",
        partial(_on_text, "feature-extraction", TEXT),
    ),
    "images": Task("microsoft/resnet-50", "AutoModelForImageClassification", _classify_image),
    "chat": Task("HuggingFaceTB/SmolLM2-135M-Instruct", "AutoModelForCausalLM", _chat),
    "translation": Task("google-t5/t5-small", "AutoModelForSeq2SeqLM", _translate),
    "speech": Task("openai/whisper-tiny", "AutoModelForSpeechSeq2Seq", _transcribe),
}

_current: list[Run] = []


def start(task: str, is_compiled: bool, threads: int) -> tuple[Any, bool]:
    """Loads the task in this process. Returns its result, and whether the compiler ran."""
    import torch
    import transformers

    torch.set_num_threads(threads)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    chosen = TASKS[task]
    phases: list[Any] = []
    if is_compiled:
        model = tenon.from_pretrained(
            chosen.model, chosen.kind, threads=threads, progress=lambda *step: phases.append(step)
        )
    else:
        model = getattr(transformers, chosen.kind).from_pretrained(
            chosen.model, dtype=torch.float32
        )
    _current[:] = [chosen.prepare(chosen.model, model)]
    return _current[0](), bool(phases)


def _time_round(seconds: float) -> float:
    time.sleep(SETTLING_SECONDS)
    times: list[float] = []
    while sum(times) < seconds:
        begin = time.perf_counter()
        _current[0]()
        times.append(time.perf_counter() - begin)
    return statistics.median(times)


def agree(found: Any, wanted: Any) -> bool:
    if isinstance(wanted, dict):
        return found.keys() == wanted.keys() and all(agree(found[k], wanted[k]) for k in wanted)
    if isinstance(wanted, (list, tuple)):
        return len(found) == len(wanted) and all(map(agree, found, wanted))
    if isinstance(wanted, (float, np.floating)):
        return math.isclose(found, wanted, rel_tol=TOLERANCE, abs_tol=TOLERANCE)
    return bool(found == wanted)


def report(options: argparse.Namespace) -> None:
    titles = ["Eager ms", "Tenon ms", "Gain", "Same results", "Second start compiles"]
    table = Table("Pipeline", titles)
    with new_process() as eager, new_process() as first, new_process() as second:
        for task in TASKS:
            starts = [
                process.submit(start, task, process is not eager, options.threads).result()
                for process in (eager, first, second)
            ]
            (wanted, _), _, (found, compiles) = starts
            rounds = [
                [each.submit(_time_round, options.seconds / 2).result() for each in (eager, second)]
                for _ in range(options.rounds)
            ]
            slow, fast = map(min, zip(*rounds, strict=True))
            facts = ("yes" if fact else "no" for fact in (agree(found, wanted), compiles))
            table.add(
                task, [f"{slow * 1e3:.1f}", f"{fast * 1e3:.1f}", f"{slow / fast:.2f}", *facts]
            )
