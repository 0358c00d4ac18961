"""Twenty seconds of speech for Whisper to hear, made by a published voice."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarks import engines

REPOSITORY = "rhasspy/piper-voices"
VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
# The start of the Gettysburg Address, in the voice's phonemes.
SENTENCES = Path(__file__).with_name("speech.txt")


def speak(rate: int) -> NDArray[np.float32]:
    from huggingface_hub import hf_hub_download

    voice = json.loads(Path(hf_hub_download(REPOSITORY, f"{VOICE}.json")).read_text())
    run = engines.load_onnxruntime(Path(hf_hub_download(REPOSITORY, VOICE)), threads=2)
    numbers = voice["phoneme_id_map"]
    pieces: list[NDArray[Any]] = []
    for sentence in SENTENCES.read_text(encoding="utf-8").splitlines():
        phonemes = np.array([[numbers[sign][0] for sign in f"^_{'_'.join(sentence)}_$"]])
        # No noise, and the usual pace.
        scales = np.array([0, 1, 0], np.float32)
        inputs = {"input": phonemes, "input_lengths": np.array([phonemes.size]), "scales": scales}
        pieces.append(run(inputs)[0].ravel())
    samples = np.concatenate(pieces)
    times = np.arange(0, len(samples) - 1, voice["audio"]["sample_rate"] / rate)
    return np.asarray(np.interp(times, np.arange(len(samples)), samples), np.float32)
