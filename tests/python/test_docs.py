"""Runs the manual's commands and examples, each page from top to bottom in a folder of its own.

The folder starts with `model.onnx`, a small encoder with MiniLM's inputs, and `in.npz` for it.

| A block of | Is |
|---|---|
| `sh` | Run by bash, with this checkout in `$CHECKOUT` |
| `console` | The same for each `$ ` line. The lines below it must be in its output, in order. |
| `python` | Run in one namespace for the page |
| `pycon` | The same, as a doctest |

In expected output, `...` stands for any text. The line before a block may be
`<!-- not run: REASON -->`, or `<!-- file: NAME -->` to save it instead. A block inside a comment is
run like any other, which serves for setup that readers need not see.
"""

import doctest
import os
import re
import runpy
import subprocess
import sys
import types
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[2]
DOCS = sorted((ROOT / "docs").rglob("*.md"))

# The other pages show `make` targets, single commands, or models that the tests do not have.
PAGES = [
    "docs/getting-started.md",
    "docs/python.md",
    "docs/c.md",
    "docs/onnx.md",
    "docs/pytorch.md",
    "docs/custom-ops.md",
    "docs/from-onnxruntime.md",
    "docs/from-torch-mlir.md",
    "docs/shapes.md",
    "docs/generation.md",
    "docs/targets.md",
    "docs/linalg.md",
    "docs/stablehlo.md",
    "docs/tosa.md",
    "docs/external-weights.md",
    "docs/kept-ops.md",
    "docs/profiling.md",
    "docs/precision.md",
    "docs/weights.md",
    "docs/suite.md",
    "docs/reference/command-line.md",
    "docs/reference/python.md",
    "docs/reference/onnx.md",
    "docs/reference/onnxruntime.md",
    "docs/reference/state.md",
    "docs/reference/generate.md",
]

BLOCK = re.compile(
    r"^(?:<!-- (?P<mark>not run|file): (?P<detail>[^\n]+) -->\n+)?"
    r"```(?P<language>\w*)\n(?P<text>.*?)^```$",
    re.MULTILINE | re.DOTALL,
)


def run_shell(text):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    result = subprocess.run(
        ["bash", "-euo", "pipefail", "-c", text],
        env=os.environ | {"PATH": path, "CHECKOUT": str(ROOT), "HF_HUB_OFFLINE": "1"},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=300,
    )
    return result.returncode, result.stdout


def check_console(text):
    for step in re.split(r"^\$ ", text, flags=re.MULTILINE)[1:]:
        line, expected = re.split(r"(?<!\\)\n", step, maxsplit=1)
        status, output = run_shell(line)
        assert (status != 0) == ("error:" in expected), f"$ {line}\n{output}"
        pattern = ".*?".join(re.escape(part.strip()) for part in re.split(r"\.\.\.|\n", expected))
        assert re.search(pattern, output, re.DOTALL), f"$ {line}\n{output}"


def run_page(page):
    """Returns how many blocks it ran."""
    # Pickle finds a page's functions by their module.
    sys.modules["manual"] = module = types.ModuleType("manual")
    source, names, count = page.read_text(), vars(module), 0
    for block in BLOCK.finditer(source):
        language, text = block["language"], block["text"]
        line = source.count("\n", 0, block.start("text"))
        if block["mark"] == "file":
            Path(block["detail"]).write_text(text)
        if block["mark"] or language not in ("sh", "console", "python", "pycon"):
            continue
        count += 1
        if language == "sh":
            status, output = run_shell(text)
            assert status == 0, f"{page}:{line}\n{output}"
        elif language == "console":
            check_console(text)
        elif language == "python":
            exec(compile("\n" * line + text, str(page), "exec"), names)
        else:
            test = doctest.DocTestParser().get_doctest(text, names, page.name, str(page), line)
            runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS)
            assert not runner.run(test, clear_globs=False).failed, f"{page}:{line}"
            names.update(test.globs)
    return count


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("page", PAGES)
def test_the_examples_of_a_page_work(page, command):
    encoder = runpy.run_path(ROOT / "examples" / "small_transformer.py")
    Path("model.onnx").write_bytes(encoder["build"]())
    ids = np.int64([[101, 2023, 2003, 1037, 3231, 102]])
    np.savez("in.npz", input_ids=ids, attention_mask=np.ones_like(ids), token_type_ids=0 * ids)
    assert run_page(ROOT / page) > 0


@pytest.mark.parametrize(
    "block",
    [
        "sh\nfalse | cat\ntrue",
        "console\n$ echo one two\ntwo\none",
        "console\n$ false",
        "python\nassert False",
        "pycon\n>>> 1 + 1\n3",
    ],
)
def test_a_wrong_example_fails(tmp_path, block):
    (page := tmp_path / "page.md").write_text(f"<!-- not run: it is wrong -->\n```{block}\n```\n")
    assert run_page(page) == 0
    page.write_text(f"```{block}\n```\n")
    with pytest.raises(AssertionError):
        run_page(page)


def test_every_link_leads_somewhere():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text()), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings}

    broken = []
    for page in [*ROOT.glob("*.md"), *DOCS]:
        prose = re.sub(r"`[^`\n]*`", "code", BLOCK.sub("", page.read_text()))
        for path, anchor in re.findall(r"\]\(([^):# ]*)(?:#([^)]*))?\)", prose):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.relative_to(ROOT)}: {path}#{anchor}")
    assert not broken


def test_the_index_links_to_every_page():
    index = ROOT / "docs/README.md"
    linked = {index.parent / path for path in re.findall(r"\]\(([^)#]*)", index.read_text())}
    assert set(DOCS) - linked == {index}


def test_every_page_that_the_code_cites_exists():
    files = [
        file
        for folder in ("benchmarks", "cmake", "python", "runtime", "scripts", "src", "tools")
        for file in (ROOT / folder).rglob("*")
        if file.suffix in (".cmake", ".cpp", ".h", ".py", ".sh", ".td")
    ]
    cited = {page for file in files for page in re.findall(r"docs/[\w/-]+\.md", file.read_text())}
    assert cited and not [page for page in cited if not (ROOT / page).exists()]
