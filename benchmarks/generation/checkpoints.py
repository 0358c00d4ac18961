"""The two Llama models that are compared with llama.cpp, as folders and as exported programs."""

import subprocess
import sys
from pathlib import Path

from benchmarks import cache
from benchmarks.catalog import NETWORKS

NAMES = ("smollm2", "llama-1b")
# The layers of Llama 3.2 1B. With SmolLM2's vocabulary, it has 1.07 billion weights.
LARGE = {
    "hidden_size": 2048,
    "intermediate_size": 8192,
    "num_hidden_layers": 16,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "head_dim": 64,
}


def folder_of(name: str) -> Path:
    """It has the checkpoint, and the program `decoder.pt2`."""
    folder = cache.FOLDER / f"{name}-checkpoint"
    if not folder.exists():
        # In a process that takes PyTorch's threads and memory with it.
        subprocess.run([sys.executable, "-m", __name__, name, folder], check=True)
    return folder


def _write(name: str, folder: Path) -> None:
    import torch
    import transformers

    from tenon.pytorch.generative import export_generator

    source = NETWORKS["smollm2"].source
    if name == "smollm2":
        model = transformers.AutoModelForCausalLM.from_pretrained(source)
    else:
        torch.manual_seed(0)
        config = transformers.AutoConfig.from_pretrained(source, **LARGE)
        model = transformers.AutoModelForCausalLM.from_config(config)
    unfinished = folder.with_suffix(".unfinished")
    model.save_pretrained(unfinished)
    transformers.AutoTokenizer.from_pretrained(source).save_pretrained(unfinished)
    torch.export.save(export_generator(model)["decoder"], unfinished / "decoder.pt2")
    unfinished.replace(folder)


if __name__ == "__main__":
    _write(sys.argv[1], Path(sys.argv[2]))
