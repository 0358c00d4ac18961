"""Writes down the speech in a sound file, through a pipeline of transformers."""

import argparse

import soundfile
import soxr
import transformers

import tenon

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("model", nargs="?", default="openai/whisper-tiny")
parser.add_argument("sound", type=argparse.FileType("rb"), help="a WAV, FLAC, Ogg or MP3 file")
parser.add_argument("--language", help="a code such as fr (default: the model detects it)")
options = parser.parse_args()

samples, rate = soundfile.read(options.sound, dtype="float32", always_2d=True)
model = tenon.from_pretrained(options.model)
extractor = transformers.AutoFeatureExtractor.from_pretrained(options.model)
listen = transformers.pipeline(
    "automatic-speech-recognition", model, tokenizer=options.model, feature_extractor=extractor
)
sound = soxr.resample(samples.mean(axis=1), rate, extractor.sampling_rate)
heard = listen(sound, return_timestamps=True, generate_kwargs={"language": options.language})
for chunk in heard["chunks"]:
    print(f"{chunk['timestamp'][0]:7.2f} {chunk['text']}")
