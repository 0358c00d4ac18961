import json

import onnx_asr

model = onnx_asr.load_model("whisper", "whisper")
print(json.dumps([model.recognize("speech.wav"), model.recognize("speech.wav", language="en")]))
