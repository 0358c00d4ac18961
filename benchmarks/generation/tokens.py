"""Whether greedy decoding gives the tokens of eager PyTorch."""

import argparse
import time
from typing import Any

import tenon
from benchmarks.catalog import NETWORKS
from benchmarks.compilation import compiled
from benchmarks.generation import speech
from benchmarks.table import Table
from benchmarks.worker import new_process

COUNT = 64
STORY = "The lighthouse keeper climbed the stairs at dusk, and from the top he saw"
PASSAGE = (
    "translate English to German: The old carpenter cut each joint by hand, because he did not "
    "trust machines. His tables stood in every house in the village, and none of them had a single "
    "nail. When he died, his daughter took over the workshop and taught the children how to work "
    "with wood. Today people come from many countries to see her and to buy her chairs."
)
ENCODER_DECODERS = {"t5-small": "google-t5/t5-small", "whisper-tiny": "openai/whisper-tiny"}


def _eager(module: Any, prompt: list[int], source: dict[str, Any]) -> list[int]:
    import torch

    from tenon.pretrained.generative.calls import call_with_cache

    given = {name: torch.as_tensor(value) for name, value in source.items()}
    tokens: list[int] = []
    cache = None
    with torch.no_grad():
        if source:
            given = {"encoder_outputs": module.get_encoder()(**given)}
        for _ in range(COUNT):
            given["decoder_input_ids" if source else "input_ids"] = torch.tensor(
                [tokens[-1:] or prompt]
            )
            logits, cache = call_with_cache(module, cache, **given)
            tokens.append(int(logits[0, -1].argmax()))
    return tokens


def _compare(name: str, options: argparse.Namespace) -> tuple[int, float, str]:
    """How many tokens agree before the first that differs, Tenon's seconds, and its text."""
    import torch
    import transformers

    from tenon.pytorch.generative import compile_generator

    transformers.logging.disable_progress_bar()
    repository = ENCODER_DECODERS.get(name) or NETWORKS[name].source
    tokenizer = transformers.AutoTokenizer.from_pretrained(repository)
    kind, prompt, source = transformers.AutoModelForCausalLM, tokenizer.encode(STORY), {}
    if name == "t5-small":
        kind, prompt = transformers.AutoModelForSeq2SeqLM, [tokenizer.pad_token_id]
        source = {"input_ids": [tokenizer.encode(PASSAGE)]}
    elif name == "whisper-tiny":
        kind = transformers.AutoModelForSpeechSeq2Seq
        signs = ["<|startoftranscript|>", "<|en|>", "<|transcribe|>", "<|notimestamps|>"]
        prompt = tokenizer.convert_tokens_to_ids(signs)
        extract = transformers.AutoFeatureExtractor.from_pretrained(repository)
        rate = extract.sampling_rate
        source = dict(extract(speech.speak(rate), sampling_rate=rate, return_tensors="np"))
    module = kind.from_pretrained(repository, dtype=torch.float32)
    wanted = _eager(module, prompt, source)
    # Plain greedy tokens, which do not stop at an end.
    module.generation_config = transformers.GenerationConfig()

    if source:
        model = compile_generator(module, threads=options.threads, target=options.target)
    else:
        with compiled(name, options, ["--last-logits"]) as compilation:
            model = compilation.load(options.threads)
    tenon.generate(model, prompt, inputs=source, max_new_tokens=2)
    start = time.perf_counter()
    [got] = tenon.generate(model, [prompt], inputs=source, max_new_tokens=COUNT)
    seconds = time.perf_counter() - start
    equal = next((at for at in range(COUNT) if got[at] != wanted[at]), COUNT)
    return equal, seconds, tokenizer.decode(got, clean_up_tokenization_spaces=False)


def report(options: argparse.Namespace) -> None:
    table = Table("Greedy tokens", ["Equal to PyTorch's", "Tokens/s, with the prompt"])
    texts, wrong = [], []
    with new_process() as process:
        for name in ("gpt2", "smollm2", *ENCODER_DECODERS):
            equal, seconds, text = process.submit(_compare, name, options).result()
            table.add(name, [f"{equal} of {COUNT}", f"{COUNT / seconds:.0f}"])
            texts.append(f"{name}: {text!r}")
            wrong += [name] * (equal < COUNT)
    print("", *texts, sep="\n")
    if wrong:
        raise SystemExit(f"the tokens of {', '.join(wrong)} differ from PyTorch's")
