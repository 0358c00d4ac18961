"""Embeds each line of a text file with Ray Data, and writes Parquet. The model is compiled once.

python examples/embed_with_ray.py sentences.txt embeddings/
"""

import argparse
import os
import tempfile
from pathlib import Path
from typing import Any
from unittest import mock

from embed_sentences import Tokenize, embed, fetch_model, pad

import tenon

# The model's table of positions ends here.
MOST_TOKENS = 512


class Embedder:
    """Ray makes one in each worker process, from pickles of its arguments."""

    def __init__(self, model: tenon.Model, tokenize: Tokenize) -> None:
        self._model = model
        self._tokenize = tokenize

    def __call__(self, batch: dict[str, Any]) -> dict[str, Any]:
        # Each batch is as long as its own longest sentence, and nothing is compiled again.
        inputs = pad([self._tokenize(text)[:MOST_TOKENS] or [0] for text in batch["text"]])
        return {"text": batch["text"], "embedding": embed(self._model, inputs)}


def start_local_ray(workers: int, home: Path) -> Any:
    """A Ray of its own on the loopback interface, which contacts no other host."""
    os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # On Linux too, this means loopback.
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    import ray

    # Without this file, Ray asks the clouds' metadata services where it runs, statistics or not.
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    examples = str(Path(__file__).resolve().parent)
    path = os.pathsep.join(filter(None, [examples, os.environ.get("PYTHONPATH")]))
    with mock.patch.dict(os.environ, HOME=str(home), PYTHONPATH=path):
        # One more CPU is for the tasks that read and write.
        ray.init("local", num_cpus=workers + 1, resources={"TPU": 0}, include_dashboard=False)
    return ray


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("input", type=Path, help="a text file with one sentence on each line")
    parser.add_argument("output", type=Path, help="a folder for the Parquet files")
    parser.add_argument("--workers", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--fallback", action="store_true", help="offline, use an untrained model")
    arguments = parser.parse_args()
    if not arguments.input.is_file():
        parser.error(f"'{arguments.input}' is no file")

    source, tokenize = fetch_model(may_fall_back=arguments.fallback)
    # Ray gives each worker one core.
    model = tenon.compile(source, shape={"*": ["batch", "seq"]}, threads=1)
    with tempfile.TemporaryDirectory() as home:
        ray = start_local_ray(arguments.workers, Path(home))
        try:
            sentences = ray.data.read_text(str(arguments.input.resolve()))
            embeddings = sentences.map_batches(
                Embedder,
                fn_constructor_args=(model, tokenize),
                batch_size=32,
                compute=ray.data.ActorPoolStrategy(size=arguments.workers),
                num_cpus=1,
            )
            embeddings.write_parquet(str(arguments.output.resolve()))
        finally:
            ray.shutdown()
    print(f"Wrote {arguments.output}")


if __name__ == "__main__":
    main()
