"""Saves the model and the command that reproduce a crash of the compiler."""

import contextlib
import shlex
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

from tenon.compiler.child import CompilerBug
from tenon.compiler.option_kinds import flag_of
from tenon.compiler.options import AllOptions, CodegenOptions, ModelOptions, options_in
from tenon.errors import InternalError
from tenon.support.files import is_stored


@contextlib.contextmanager
def saving_reproducer(files: Mapping[str, Path], data_dir: Path | None = None) -> Iterator[None]:
    """Turns a compiler crash in the block into an `InternalError` that says how to repeat it.

    `files` maps names to the files to copy, with the model first. It is empty for a model in
    memory, which must stay off the disk.
    """
    try:
        yield
    except CompilerBug as bug:
        try:
            advice = _save(bug, files, data_dir)
        except OSError as error:
            advice = f"no reproducer could be saved: {error}"
        raise InternalError(f"{bug}\n{advice}") from None


def _save(bug: CompilerBug, files: Mapping[str, Path], data_dir: Path | None) -> str:
    if "--and" in bug.arguments:
        raise OSError("compile the entry points one at a time to get one")

    def given(*groups: type) -> list[str]:
        names = {flag_of(name) for name in options_in(*groups)}
        return [flag for flag in bug.arguments[1:] if flag.partition("=")[0] in names]

    sources = {name: path for name, path in files.items() if is_stored(path)}
    if next(iter(files), None) not in sources:
        raise OSError("the model is in memory; to get one, save it and compile the file")
    folder = Path(tempfile.mkdtemp(prefix="tenon-bug-"))
    for name, path in sources.items():
        shutil.copyfile(path, folder / name)
    model = [str(folder / next(iter(files)))]
    model += [f"--data-dir={data_dir.absolute()}"] if data_dir else []
    emit = [
        flag for flag in bug.arguments if flag.startswith("--emit=") and flag != "--emit=artifact"
    ]
    repeat = shlex.join(["tenon", "compile", *model, *given(AllOptions), *emit])
    shrink = shlex.join(["tenon", "reduce", *model, *given(ModelOptions, CodegenOptions)])
    (folder / "log.txt").write_text("\n".join([f"$ {repeat}", str(bug), "", *bug.log, ""]))
    return (
        f"a copy of the model and the whole log are in {folder}\n"
        f"  to repeat it: {repeat}\n"
        f"  to shrink it: {shrink}"
    )
