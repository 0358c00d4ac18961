import json
from pathlib import Path

from rapidocr import RapidOCR

engine = RapidOCR()
results = [engine(path) for path in sorted(Path().glob("page*.png"))]
print(json.dumps([[each.txts, each.scores, each.boxes.astype(int).tolist()] for each in results]))
