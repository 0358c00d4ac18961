"""One `torch.export` of a family, as torch-mlir's importer and Tenon's each write it."""

import re
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

from tenon.compiler.child import run_compiler
from tenon.compiler.written import WEIGHTS_FILE
from tenon.suite.cache import folder_of, usual_folder
from tenon.support.files import replacing

THEIRS, OURS, REFUSAL = "torch-mlir.mlir", "model.mlir", "refusal.txt"
# Its linalg has ops of its own, which these passes of its own take out.
TO_UPSTREAM = """builtin.module(func.func(
  tm-tensor-bufferize, tm-tensor-to-loops, math-expand-ops{ops=fpowi,rsqrt}))"""


def folder_for(subject, dims):
    return folder_of(replace(subject, route=f"both-{dims}"), usual_folder())


def export(subject, dims, enter):
    from tenon.compiler.fx.export import source_of
    from tenon.suite.export import routes

    folder, network = Path(tempfile.mkdtemp()), routes.build_network(subject)
    if dims == "static":
        example = network.signature.sizes[0]
        network = network.taking(replace(network.signature, sizes=[example, example]))
    routes.write_samples(network, folder, has_outputs=True)
    program = routes.importable_program(network, is_static=dims == "static")
    source = source_of(program, None, None, [])
    source.declare_c_ops([])
    with (folder / WEIGHTS_FILE).open("wb") as weights:
        (folder / OURS).write_text(source.write(weights))
    try:
        routes.write_by_torch_mlir(program, folder / THEIRS)
    except Exception as error:
        (folder / REFUSAL).write_text(f"{type(error).__name__}: {error}")
    shutil.rmtree(folder_for(subject, dims), ignore_errors=True)
    folder.rename(folder_for(subject, dims))


def by_tenon(folder, kind):
    file = Path(tempfile.mkdtemp(), "model.mlir")
    run_compiler([str(folder / OURS), f"--emit={kind}", "-o", str(file)])
    return file.read_text()


def by_torch_mlir(folder, kind):
    """What `export_and_import` does for an `output_type`, after the import that all three share."""
    from torch_mlir import fx, ir
    from torch_mlir.dialects import torch
    from torch_mlir.passmanager import PassManager

    file = folder / f"torch-mlir.{kind}.mlir"
    if (folder / REFUSAL).exists():
        raise NotImplementedError((folder / REFUSAL).read_text())
    if not file.exists():
        context = ir.Context()
        context.enable_multithreading(False)
        torch.register_dialect(context)
        module = ir.Module.parse((folder / THEIRS).read_text(), context)
        output_type = fx.OutputType.get("linalg-on-tensors" if kind == "linalg" else kind)
        module = fx._module_lowering(False, False, output_type, module)
        if kind == "linalg":
            PassManager.parse(TO_UPSTREAM, context).run(module.operation)
        # TOSA's own syntax has changed since MLIR 22.
        text = module.operation.get_asm(print_generic_op_form=kind == "tosa")
        with replacing(file) as stream:
            stream.write(text.encode())
    return for_runners(file.read_text())


def for_runners(text):
    """Respells what the runners do not take, as Tenon never writes it."""
    text, _, resources = text.partition("\n{-#")
    # The first four bytes of a resource are its alignment.
    weights = dict(re.findall(r'([\w.]+): "0x\w{8}(\w*)"', resources))
    text = re.sub(r"dense_resource<(.*?)>", lambda name: f'dense<"0x{weights[name[1]]}">', text)
    text = re.sub(r"bufferization\.to_tensor %\S+", r"\g<0> restrict", text)
    absolute = r'"llvm.intr.abs"(\1) <{is_int_min_poison = false}> : (\2) -> \2'
    return re.sub(r"math\.absi (%\S+) : (i\d+)", absolute, text)
