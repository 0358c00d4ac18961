import json
from pathlib import Path

from piper import PiperVoice, SynthesisConfig

voice = PiperVoice.load("voice.onnx")
# Each engine draws other random numbers.
config = SynthesisConfig(noise_scale=0, noise_w_scale=0)
chunks = voice.synthesize(Path("speech.txt").read_text(), config)
print(json.dumps([chunk.audio_float_array[::16].tolist() for chunk in chunks]))
