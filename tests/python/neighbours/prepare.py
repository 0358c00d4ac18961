"""Puts the programs' models and inputs into the working directory. It does not use Tenon."""

import shutil
import textwrap
import wave
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download, snapshot_download
from optimum.exporters.onnx import main_export
from PIL import Image, ImageDraw, ImageFont
from piper import PiperVoice, SynthesisConfig

ROOT = Path(__file__).parents[3]
VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
EXPORTS = {
    "sentiment": (
        "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
        "text-classification",
    ),
    "whisper": ("openai/whisper-tiny", "automatic-speech-recognition-with-past"),
}
SPEECH = (
    "The train to the coast leaves at nine in the morning. "
    "We will have lunch by the harbour, and then walk along the cliffs. "
    "If it rains, there is a small museum next to the station. "
    "Please bring a warm coat, because the evenings are cold."
)


def fetch_models():
    snapshot_download(
        "Xenova/all-MiniLM-L6-v2", local_dir="minilm", allow_patterns=["*.json", "onnx/model.onnx"]
    )
    for suffix in ("", ".json"):
        shutil.copy(hf_hub_download("rhasspy/piper-voices", VOICE + suffix), f"voice.onnx{suffix}")
    for folder, (name, task) in EXPORTS.items():
        if not Path(folder).exists():
            main_export(name, "exporting", task, do_validation=False)
            Path("exporting").rename(folder)


def write_texts():
    words = " ".join(each.read_text() for each in sorted((ROOT / "docs").glob("*.md"))).split()
    words = [word for word in words if word.isascii() and word.strip(".,").isalpha()]
    passages = [" ".join(words[80 * at :][: 8 + 7 * at % 72]) for at in range(96)]
    Path("passages.txt").write_text("\n".join(passages))

    font = ImageFont.load_default(24)
    for number, (width, lines) in enumerate([(640, 6), (900, 9)]):
        page = Image.new("RGB", (width, 80 + 40 * lines), "white")
        text = textwrap.wrap(" ".join(words[500 * number :][:200]), width // 15)[:lines]
        ImageDraw.Draw(page).multiline_text((30, 30), "\n".join(text), "black", font, spacing=16)
        page.save(f"page{number}.png")

    Path("files").mkdir(exist_ok=True)
    for pattern in ("docs/*.md", "src/core/*/*", "python/tenon/*/*.py", "scripts/*.sh", "*.json"):
        for path in ROOT.glob(pattern):
            shutil.copy(path, Path("files", f"{path.parent.name}-{path.name}"))


def write_speech():
    Path("speech.txt").write_text(SPEECH)
    with wave.open("speech.wav", "wb") as file:
        config = SynthesisConfig(noise_scale=0, noise_w_scale=0)
        PiperVoice.load("voice.onnx").synthesize_wav(SPEECH, file, config)
    with wave.open("speech.wav") as file:
        samples = np.frombuffer(file.readframes(file.getnframes()), np.int16) / 2**15
        times = np.arange(0, len(samples) - 1, file.getframerate() / 16000)
    np.save("speech_16k.npy", np.interp(times, np.arange(len(samples)), samples).astype(np.float32))


if __name__ == "__main__":
    fetch_models()
    write_texts()
    write_speech()
