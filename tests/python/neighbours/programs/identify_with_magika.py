import json
from pathlib import Path

from magika import Magika

results = Magika().identify_paths(sorted(Path("files").iterdir()))
print(json.dumps([[result.output.label, result.score] for result in results]))
