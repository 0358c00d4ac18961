"""What Tenon writes does not show the folders that a model came from."""

import runpy

import pytest
import torch
from torch_mlir import fx

import tenon
from tenon.cli import main

NETWORK = """
import torch

class Lookup(torch.nn.Module):
    def forward(self, table, ids):
        return torch.nn.functional.embedding(ids, table)
"""
EXAMPLE = (torch.ones(4, 3), torch.tensor([1]))


def files_from(folder):
    folder.mkdir()
    (folder / "network.py").write_text(NETWORK)
    module = runpy.run_path(str(folder / "network.py"))["Lookup"]()
    program = torch.export.export(module, EXAMPLE)
    torch.export.save(program, folder / "saved.pt2")
    text = fx.export_and_import(program).operation
    (folder / "located.mlir").write_text(text.get_asm(enable_debug_info=True))
    (folder / "plain.mlir").write_text(text.get_asm())

    tenon.compile(module, EXAMPLE).save(folder / "module.tenon")
    files = [(folder / "module.tenon").read_bytes()]
    for name in ("saved.pt2", "located.mlir", "plain.mlir"):
        for output, *options in [("model.tenon",), ("model.o", "--emit", "object")]:
            assert main(["compile", str(folder / name), "-o", str(folder / output), *options]) == 0
            files.append((folder / output).read_bytes())
        files.append(bytes(tenon.export(folder / name)))
    return files


def test_files_are_the_same_from_any_folder(tmp_path):
    files = files_from(tmp_path / "private")
    assert not any(b"private/" in file or str(tmp_path).encode() in file for file in files)
    assert files == files_from(tmp_path / "elsewhere")
    with pytest.raises(tenon.RunError, match=r"at network\.py:6"):
        tenon.load(tmp_path / "private/module.tenon")(EXAMPLE[0], torch.tensor([9]))
