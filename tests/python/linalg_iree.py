"""Gives IREE the suite's families, as Tenon's exports and as ONNX files, for each target."""

import re
import sys
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import iree_runner
from family_sweep import ROOT, Sweep, argument_parser, compare, write_table

from tenon.compiler.child import run_compiler
from tenon.debug.runners import load_onnxruntime
from tenon.suite.cache import exported, folder_of, usual_folder
from tenon.suite.preload import preload
from tenon.suite.samples import Sample
from tenon.suite.subjects import select

GUIDE = ROOT / "docs/linalg.md"
PAGE = ROOT / "docs/reference/linalg.md"
SOURCES = ("tenon", "importer")
# A second try, of the models that are not right through Vulkan by default.
WITH_FLAGS = "vulkan-flags"
COLUMNS = [
    f"{source} {target}" for target in (*iree_runner.TARGETS, WITH_FLAGS) for source in SOURCES
]
# The TorchScript exporter is ten times quicker than the other, but writes wrong graphs for these.
NEED_NEW_EXPORTER = ("falcon-alibi", "falcon-alibi-cache")
# The share of the families that must be right through Vulkan.
GOAL = 0.9


def samples_of(specimen):
    if specimen.samples[0].expected is not None:
        return specimen.samples
    run = load_onnxruntime(str(specimen.file), [])
    return [replace(each, expected=dict(enumerate(run(each.inputs)))) for each in specimen.samples]


def vulkan_flags():
    """Those that the manual adds."""
    return re.findall(r"--iree-(?:stream|vulkan)-\S+", GUIDE.read_text())


def check(subject, column, enter):
    source, target = column.split()
    specimen = exported(subject, usual_folder(), is_fresh=False)
    file, flags = Path(tempfile.mkdtemp(), "model.mlir"), []
    if is_demoted := target == WITH_FLAGS:
        target, flags = "vulkan-spirv", vulkan_flags()
    enter("import")
    if source == "tenon":
        demotion = ["--demote=i64,f64"] if is_demoted else []
        run_compiler([str(specimen.file), "--emit=linalg", *demotion, "-o", str(file)])
    else:
        flags += ["--iree-input-demote-i64-to-i32"] if is_demoted else []
        iree_runner.import_onnx(specimen.file, file)
    enter("compile", f"{flags}{file.read_text()}")
    module = iree_runner.compile_file(file, target, flags)
    if target not in iree_runner.DEVICES:
        return
    function = iree_runner.function_in(file)
    for sample in samples_of(specimen):
        if is_demoted:
            sample = Sample(sample.title, demoted(sample.inputs), demoted(sample.expected))
        enter("run")
        inputs = list(sample.inputs.values())
        results = iree_runner.run(module, target, inputs, len(sample.expected), function)
        enter("compare")
        compare(results, sample, subject.is_quantised)


def demoted(arrays):
    return {name: x.astype("i4") if x.dtype == "i8" else x for name, x in arrays.items()}


def rows_of(sweep, names):
    def count(source, *targets):
        tried = [name for name in names if sweep.verdict(name, f"{source} {targets[0]}")]
        right = set().union(*(sweep.passing(f"{source} {each}") for each in targets))
        is_run = tried and any(sweep.verdict(name, f"{source} {targets[-1]}") for name in names)
        return f"{len(right)} of {len(tried)}" if is_run else "Not tried"

    yield "Target", "Counted", "From Tenon's export", "From IREE's importer"
    for target in iree_runner.TARGETS:
        counted = "Right" if target in iree_runner.DEVICES else "Only compiled"
        yield f"`{target}`", counted, *(count(source, target) for source in SOURCES)
        if target == "vulkan-spirv":
            cells = (count(source, target, WITH_FLAGS) for source in SOURCES)
            yield f"`{target}`, with flags for those that fail", counted, *cells


def main():
    arguments = argument_parser(__doc__, COLUMNS).parse_args()
    sweep = Sweep("linalg-iree", arguments)
    subjects = [
        replace(each, route="onnx") if each.name in NEED_NEW_EXPORTER else each
        for each in select(arguments.models, ["onnx-torchscript"], is_full=False)
    ]
    preload(subjects, [each for each in subjects if not folder_of(each, usual_folder()).exists()])
    for column in COLUMNS:
        source, target = column.split()
        right = sweep.passing(f"{source} vulkan-spirv") if target == WITH_FLAGS else ()
        due = [x for x in subjects if sweep.is_due(x.name, column) and x.name not in right]
        sweep.run({(each.name, column): partial(check, each, column) for each in due})
    write_table(PAGE, list(rows_of(sweep, list(sweep.cells))))
    if arguments.models or arguments.column:
        return 0
    ours, theirs = (len(sweep.passing(f"{source} vulkan-spirv")) for source in SOURCES)
    return 0 if ours >= max(GOAL * len(subjects), theirs) else 1


if __name__ == "__main__":
    sys.exit(main())
