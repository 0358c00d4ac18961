import json

import numpy as np
import torch
from silero_vad import get_speech_timestamps, load_silero_vad

model = load_silero_vad(onnx=True)
speech = torch.from_numpy(np.load("speech_16k.npy"))
# Five minutes of speech with pauses.
recording = torch.cat([speech, torch.zeros(16000)]).repeat(20)[: 300 * 16000]
spans = get_speech_timestamps(recording, model)
chances = [model.audio_forward(speech[::step], 16000 // step).tolist() for step in (1, 2)]
print(json.dumps([spans, chances]))
