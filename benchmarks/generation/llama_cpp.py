"""Runs the programs of llama.cpp."""

import json
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks import cache
from benchmarks.generation import checkpoints

PREFIX = cache.FOLDER.parent / "llama.cpp"


def find_programs() -> Path | None:
    """Those on the PATH, or else conda-forge's, which are installed in the cache if need be."""
    if found := shutil.which("llama-bench") or shutil.which("llama-bench", path=PREFIX / "bin"):
        return Path(found).parent
    installer = shutil.which("micromamba") or shutil.which("conda")
    if not installer:
        return None
    print(f"installing llama.cpp in {PREFIX}", file=sys.stderr, flush=True)
    channel = ["--override-channels", "-c", "conda-forge"]
    _run(installer, "create", "-y", "-q", "-p", PREFIX, *channel, "llama.cpp=*=cpu*")
    return PREFIX / "bin"


def _run(*words: object) -> subprocess.CompletedProcess[str]:
    result = subprocess.run(list(map(str, words)), capture_output=True, text=True, errors="replace")
    if result.returncode != 0:
        raise SystemExit(f"{words[0]} fails:\n{result.stderr[-2000:]}")
    return result


class LlamaCpp:
    def __init__(self, programs: Path, network: str, kind: str, threads: int) -> None:
        """`kind` is F16, or a type that llama-quantize knows."""
        self._programs, self._network, self._threads = programs, network, threads
        self.file = cache.FOLDER / f"{network}-{kind}.gguf"
        if self.file.exists():
            return
        cache.FOLDER.mkdir(parents=True, exist_ok=True)
        unfinished = self.file.with_suffix(".unfinished")
        if kind == "F16":
            from benchmarks.generation import gguf_file

            gguf_file.write(checkpoints.folder_of(network), unfinished)
        else:
            whole = LlamaCpp(programs, network, "F16", threads).file
            _run(programs / "llama-quantize", whole, unfinished, kind)
        unfinished.replace(self.file)

    def _call(self, program: str, *words: object) -> subprocess.CompletedProcess[str]:
        return _run(self._programs / program, "-m", self.file, "-t", self._threads, *words)

    def seconds(self, prompt: int, steps: int, context: int, rounds: int) -> float:
        """The best round, with flash attention or without."""
        sizes = ["-p", prompt, "-n", steps, "-d", context, "-r", rounds]
        results = json.loads(self._call("llama-bench", *sizes, "-fa", "0,1", "-o", "json").stdout)
        return float(min(min(result["samples_ns"]) for result in results)) / 1e9

    def quality(self, text: Path, context: int, chunks: int) -> tuple[float, float, float]:
        """The mean KL divergence from F16, the share of equal top tokens, and the perplexity."""
        whole = LlamaCpp(self._programs, self._network, "F16", self._threads)
        with tempfile.TemporaryDirectory() as folder:
            words = ["-f", text, "-c", context, "-b", context, "--chunks", chunks]
            words += ["--kl-divergence-base", Path(folder) / "logits"]
            whole._call("llama-perplexity", *words)
            result = self._call("llama-perplexity", *words, "--kl-divergence")

        def figure(label: str) -> float:
            return float(re.findall(rf"{label} *: *([\d.]+)", result.stdout + result.stderr)[-1])

        return figure("Mean +KLD"), figure("Same top p") / 100, figure(r"Mean PPL\(Q\)")
