import json
from pathlib import Path

from sentence_transformers import SentenceTransformer

model = SentenceTransformer("minilm", backend="onnx", model_kwargs={"file_name": "model.onnx"})
passages = Path("passages.txt").read_text().splitlines()
print(json.dumps(model.encode(passages, normalize_embeddings=True).tolist()))
