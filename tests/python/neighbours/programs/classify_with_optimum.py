import json
from pathlib import Path

from optimum.onnxruntime import ORTModelForSequenceClassification
from transformers import AutoTokenizer, pipeline

model = ORTModelForSequenceClassification.from_pretrained("sentiment")
classify = pipeline(
    "text-classification", model, tokenizer=AutoTokenizer.from_pretrained("sentiment")
)
passages = Path("passages.txt").read_text().splitlines()[:40]
results = classify(passages)
model.use_io_binding = True
print(json.dumps(results + classify(passages[:8], batch_size=4)))
