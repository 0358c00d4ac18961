"""Compiles a model of Hugging Face's hub the first time that an example needs it."""

import os
import sys
import urllib.parse
from pathlib import Path

import torch
import transformers

import tenon
from tenon.pytorch.generative import compile_generator

FOLDER = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tenon" / "examples"


def load(name: str, kind: str, quantize_weights: str | None = None) -> tenon.Model:
    """`kind` is the class of transformers that builds the model."""
    words = [urllib.parse.quote(name, safe=""), quantize_weights or "exact", tenon.__version__]
    path = FOLDER / f"{'-'.join(words)}.tenon"
    # A local folder may have changed since.
    is_kept = not Path(name).exists()
    if is_kept and path.exists():
        try:
            # One that an earlier Tenon has compiled lacks the generation config.
            model = tenon.load(path)
            if "generation" in model.entries["decoder"].summary:
                return model
        except tenon.LoadError as error:
            print(error, file=sys.stderr)

    print(f"Exporting and compiling {name}, which takes a minute", file=sys.stderr, flush=True)
    module = getattr(transformers, kind).from_pretrained(name, dtype=torch.float32)
    options = {"quantize_weights": quantize_weights} if quantize_weights else {}
    model = compile_generator(module, **options)
    if is_kept:
        FOLDER.mkdir(parents=True, exist_ok=True)
        model.save(path)
    return model
