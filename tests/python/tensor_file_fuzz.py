"""Fuzzes the readers of tensor files, and of an ONNX file's description, with atheris.

It takes libFuzzer's arguments: `tensor_file_fuzz.py CORPUS -max_total_time=600`.
"""

import contextlib
import io
import sys
from pathlib import Path


def samples():
    import numpy as np
    import onnx
    import onnx.parser

    from tenon.formats import tensor_files

    arrays = {"x": np.float32([[1, 2], [3, 4]]), "flag": np.array(True), "none": np.int64([])}
    files = []
    for suffix in (".npy", ".npz", ".safetensors", ".pb"):
        chosen = {"x": arrays["x"]} if suffix in (".npy", ".pb") else arrays
        tensor_files.write(file := io.BytesIO(), suffix, chosen)
        files.append(file.getvalue())
    np.savez_compressed(file := io.BytesIO(), x=arrays["x"].T.astype(">f8"))
    files.append(file.getvalue())
    for name in ("INT4", "INT64", "FLOAT16", "DOUBLE"):
        tensor = onnx.helper.make_tensor("x", getattr(onnx.TensorProto, name), [3], [1, -2, 3])
        files.append(tensor.SerializeToString())
    graph = "g (float[n] x, seq(int64) s) => (float[n] y) <float w = {2}> { y = Mul(x, w) }"
    model = onnx.parser.parse_model('<ir_version: 9, opset_import: ["": 18]>' + graph)
    return [*files, model.SerializeToString()]


def check_one(data):
    """Returns whether it is a file of tensors. Anything but a `ValueError` is a fault."""
    from tenon.drop_in.description import describe
    from tenon.formats import tensor_files

    with contextlib.suppress(ValueError):
        describe(memoryview(data))
    try:
        _, contents = tensor_files.parse(data)
    except ValueError as error:
        assert str(error)
        return False
    for array in contents.values() if isinstance(contents, dict) else [contents]:
        assert array.flags.writeable and not array.dtype.hasobject
        assert array.dtype != bool or set(array.tobytes()) <= {0, 1}
    return True


def main():
    import atheris

    with atheris.instrument_imports(include=["tenon", "zipfile"]):
        import tenon.formats.tensor_files  # noqa: F401

    for corpus in [Path(word) for word in sys.argv[1:] if word[0] != "-"][:1]:
        if not corpus.is_file():
            corpus.mkdir(parents=True, exist_ok=True)
            for number, sample in enumerate(samples()):
                (corpus / f"sample-{number}").write_bytes(sample)
    atheris.Setup(sys.argv, check_one)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
