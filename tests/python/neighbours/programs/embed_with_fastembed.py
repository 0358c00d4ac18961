import json
from pathlib import Path

from fastembed import TextEmbedding
from fastembed.common.model_description import ModelSource, PoolingType

NAME = "Xenova/all-MiniLM-L6-v2"

if __name__ == "__main__":
    TextEmbedding.add_custom_model(NAME, PoolingType.MEAN, True, ModelSource(hf=NAME), 384)
    model = TextEmbedding(NAME, specific_model_path="minilm")
    passages = Path("passages.txt").read_text().splitlines()
    vectors = [*model.embed(passages), *model.query_embed("Who holds the copyright?")]
    print(json.dumps([vector.tolist() for vector in vectors]))
