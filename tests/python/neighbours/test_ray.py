import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
from pyarrow import parquet

EXAMPLES = Path(__file__).parents[3] / "examples"


def test_ray_data_embeds_as_onnxruntime_does(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    import small_transformer

    lines = [" ".join(f"word{n * k}" for k in range(1 + n % 17)) + f" {n}" for n in range(200)]
    (tmp_path / "in.txt").write_text("\n".join(lines))
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path)}
    example = [sys.executable, EXAMPLES / "embed_with_ray.py", "in.txt", "out", "--workers=2"]
    subprocess.run([*example, "--fallback"], cwd=tmp_path, env=offline, check=True, timeout=600)

    rows = parquet.read_table(tmp_path / "out").to_pylist()
    assert sorted(row["text"] for row in rows) == sorted(lines)
    reference = onnxruntime.InferenceSession(small_transformer.build())
    for row in rows:
        ids = np.int64([small_transformer.tokenize(row["text"])])
        feed = {"input_ids": ids, "attention_mask": 0 * ids + 1, "token_type_ids": 0 * ids}
        total = reference.run(None, feed)[0][0].sum(axis=0)
        np.testing.assert_allclose(row["embedding"], total / np.linalg.norm(total), atol=1e-5)
