"""Writes down the speech in a sound file, with Whisper's encoder and decoder in one artifact."""

import argparse
import sys
from typing import Any

import pretrained
import soundfile
import soxr
import transformers
from numpy.typing import NDArray

import tenon


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default="openai/whisper-tiny")
    parser.add_argument("sound", help="a WAV, FLAC, Ogg or MP3 file")
    parser.add_argument("--language", default="en", help="a code such as fr (default: en)")
    return parser.parse_args()


def read_sound(path: str, rate: int) -> NDArray[Any]:
    with open(path, "rb") as file:  # noqa: PTH123
        try:
            samples, own_rate = soundfile.read(file, dtype="float32", always_2d=True)
        except soundfile.LibsndfileError as error:
            sys.exit(f"error: cannot read '{path}': {error.error_string}")
    resampled: NDArray[Any] = soxr.resample(samples.mean(axis=1), own_rate, rate)
    return resampled


def prompt_of(settings: Any, language: str) -> list[int]:
    task = []
    if getattr(settings, "is_multilingual", False):
        if f"<|{language}|>" not in settings.lang_to_id:
            sys.exit(f"error: the model knows no language '{language}'")
        task = [settings.lang_to_id[f"<|{language}|>"], settings.task_to_id["transcribe"]]
    return [settings.decoder_start_token_id, *task, settings.no_timestamps_token_id]


def main() -> None:
    options = parse_options()
    processor = transformers.AutoProcessor.from_pretrained(options.model)
    settings = transformers.GenerationConfig.from_pretrained(options.model)
    extract = processor.feature_extractor
    samples = read_sound(options.sound, extract.sampling_rate)
    prompt = prompt_of(settings, options.language)
    model = pretrained.load(options.model, "AutoModelForSpeechSeq2Seq")

    # The encoder hears thirty seconds at a time.
    for start in range(0, len(samples), extract.n_samples):
        piece = samples[start : start + extract.n_samples]
        features = extract(piece, sampling_rate=extract.sampling_rate, return_tensors="np")
        inputs = {"input_features": features["input_features"]}
        [tokens] = tenon.generate(model, prompt, inputs=inputs, return_timestamps=False)
        print(
            processor.decode(
                tokens, skip_special_tokens=True, clean_up_tokenization_spaces=False
            ).strip(),
            flush=True,
        )


if __name__ == "__main__":
    try:
        main()
    except (tenon.Error, OSError) as error:
        sys.exit(f"error: {error}")
