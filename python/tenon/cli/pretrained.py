"""`tenon compile` for a model of transformers, given by its name on the hub or its folder."""

import argparse
import contextlib
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tenon.cli.console import UsageError
from tenon.compiler.option_kinds import flag_of
from tenon.compiler.options import AllOptions, CodegenOptions, MlirOptions, flags_for, options_in
from tenon.errors import CompileError
from tenon.pretrained import from_pretrained, needing_transformers
from tenon.support.files import protect
from tenon.support.status import StatusLine

HUB_NAME = re.compile(r"[\w-]+|\w[\w.-]*/\w[\w.-]*", re.ASCII)
# A name that ends in a word, and not in a version such as 0.5B, is that of a file.
FILE_SUFFIX = re.compile(r"\.(?!en$)[a-z][a-z0-9]*$")


def is_pretrained(model: str) -> bool:
    path = Path(model)
    if path.exists():
        return (path / "config.json").is_file()
    return bool(HUB_NAME.fullmatch(model)) and not FILE_SUFFIX.search(model)


def compile_pretrained(arguments: argparse.Namespace) -> Path:
    """Returns the folder or the file that it wrote."""
    name, values = arguments.model, vars(arguments)
    options = {
        key: values[key]
        for key in options_in(AllOptions)
        if flags_for({key: values[key]}, AllOptions)
    }
    others = [key for key in options if key not in (*options_in(CodegenOptions), "kv_cache")]
    others += ["data_dir"] * bool(arguments.data_dir)
    if arguments.emit != "artifact":
        raise UsageError(f"--emit {arguments.emit} cannot apply to a model of transformers")
    if others and others[0] in options_in(MlirOptions):
        raise UsageError(f"{flag_of(others[0])} is for an export, such as --emit linalg")
    if others:
        raise UsageError(f"{flag_of(others[0])} cannot apply to a model of transformers")
    source = Path(name).resolve() if Path(name).is_dir() else Path(Path(name).name)
    output = Path(arguments.output or f"{source}-tenon")
    if arguments.output == "-" or (Path(name).is_dir() and output.resolve() == source):
        raise UsageError("give -o a .tenon file, or another folder than the model's")
    if output.suffix != ".tenon" and output.is_file():
        raise UsageError(f"'{output}' is a file; give -o a folder or a .tenon file")
    with _loading(name):
        write = _write_file if output.suffix == ".tenon" else _write_folder
        write(name, arguments.task, options, output)
    return output


def load_for_export(arguments: argparse.Namespace, *outputs: str | None) -> dict[str, Any]:
    """The module in its own dtype, with its usual inputs. No output may replace its files."""
    with _loading(arguments.model):
        import torch

        from tenon.pretrained.forward import Forward, any_size
        from tenon.pretrained.loading import files_in, load_original
        from tenon.pretrained.store import Store

        model, [checkpoint] = load_original(arguments.model, arguments.task, {})
    files = files_in(checkpoint.folder) if checkpoint.folder else []
    protect(dict.fromkeys(files, "a file of the model"), *outputs)
    for example in Forward(model, Store(checkpoint, {"keep_dtype": True}, None, None)).guesses():
        with contextlib.suppress(Exception), torch.no_grad():
            model(**example)
            return {"source": model, "example_inputs": example, "dynamic_shapes": any_size(example)}
    raise UsageError(
        f"the inputs of a {type(model).__name__} are not known; give them in Python, "
        "with tenon.export(model, inputs)"
    )


@contextlib.contextmanager
def _loading(name: str) -> Iterator[None]:
    try:
        with needing_transformers():
            yield
    except (OSError, ValueError) as error:
        where = "" if Path(name).exists() else "there is no such file, and on the hub: "
        raise CompileError(f"{name}: {where}{error}") from error


def _write_folder(name: str, task: str | None, options: dict[str, Any], output: Path) -> None:
    import transformers

    from_pretrained(name, task, **options).save_pretrained(output)
    # Not every model comes with a tokenizer or a processor.
    with contextlib.suppress(OSError, ValueError, TypeError, ImportError):
        transformers.AutoProcessor.from_pretrained(name, trust_remote_code=False).save_pretrained(
            output
        )


def _write_file(name: str, task: str | None, options: dict[str, Any], output: Path) -> None:
    from tenon.pretrained.forward import Forward
    from tenon.pretrained.loading import load_original
    from tenon.pretrained.store import Store
    from tenon.pytorch.generative import compile_generator

    model, [checkpoint] = load_original(name, task, {})
    if model.can_generate():
        print(f"tenon: compiling {name}", file=sys.stderr)
        with StatusLine() as status:
            compile_generator(model, progress=status.progress, **options).save(output)
    elif compiled := Forward(model, Store(checkpoint, options, None, None)).prepare():
        compiled.save(output)
    else:
        raise UsageError(f"the inputs of a {type(model).__name__} are not known; give -o a folder")
