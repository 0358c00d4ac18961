import json
from html.parser import HTMLParser

import pytest
from markdown_it import MarkdownIt

from tenon import InputError
from tenon.suite.baseline import changes_since
from tenon.suite.report import markdown, outline, page, terminal
from tenon.suite.results import Criteria, Report, Result, load_report

NAME = "<img src=x>|`*a*`\x1b[2J\n# b"
VERSION_1 = """{"format": "tenon-suite", "version": 1, "added later": 1,
"criteria": {"until": "time", "rtol": null, "atol": 0}, "environments": [{"tenon": "0.1.0"}],
"shards": ["1/2"], "results": [{"model": "gpt2", "size": "tiny", "route": "onnx",
"command": "tenon suite gpt2", "status": "passed", "stage": "time", "error": null,
"reference": "PyTorch", "shapes": 3, "difference": 2e-6, "model_bytes": 9, "compile_seconds": 1,
"compile_cpu_seconds": 0.5, "latency_seconds": 0.1, "onnxruntime_latency_seconds": null}]}"""


def report_of(*results, until="time"):
    return Report(Criteria(until, None, 1e-5), results=list(results))


def result(status, stage, error=None, model="m"):
    return Result(model, None, "file", f"tenon suite {model}", status, stage, error)


def rendered(kind):
    report = report_of(result("failed", "import", f"{NAME}\n```", NAME))
    report.environments = [{NAME: NAME}]
    baseline = report_of(result("passed", "time", model=NAME))
    return kind.render(report, changes_since(baseline, report))


def test_names_stay_text_in_the_terminal():
    shown = rendered(terminal)
    assert "\x1b" not in shown and repr(NAME)[1:-1] in shown


def test_names_stay_text_in_the_page():
    tags, texts = set(), []
    parser = HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.add(tag), texts.append
    parser.feed(rendered(page))
    assert "table" in tags and not tags & {"img", "script", "link"}
    assert NAME.replace("\x1b", "\\x1b") in texts


def test_names_stay_text_in_markdown():
    shown = MarkdownIt("commonmark").enable("table").render(rendered(markdown))
    assert "<img" not in shown and "<em>" not in shown and shown.count("<h1>") == 1
    assert "<td><code>&lt;img src=x&gt;|`*a*`\\x1b[2J\\n# b</code></td>" in shown


def test_failures_are_grouped_by_cause():
    errors = ["node 'a': [2, 3] has 6 values", "no rule for Foo", "node 'b': [n, 7] has 14 values"]
    report = report_of(*(result("failed", "import", each, each) for each in errors))
    assert [(each.text, len(each.results)) for each in outline.causes(report, "failed")] == [
        ("node '…': […] has N values", 2),
        ("no rule for Foo", 1),
    ]


@pytest.mark.parametrize(
    ("before", "after", "until", "is_worse"),
    [
        (("passed", "time"), ("wrong-export", "time"), "time", True),
        (("passed", "time"), ("unsupported", "export"), "time", True),
        (("wrong-export", "time"), ("failed", "compare"), "time", True),
        (("failed", "run"), ("failed", "import"), "time", True),
        (("passed", "time"), ("failed", "time"), "time", True),
        (("failed", "import"), ("failed", "run"), "time", False),
        (("passed", "time"), ("passed", "import"), "import", False),
    ],
)
def test_a_regression_is_a_step_back(before, after, until, is_worse):
    changes = changes_since(report_of(result(*before)), report_of(result(*after), until=until))
    assert bool(changes.regressions) == is_worse


def test_version_1_is_read_and_written_back(tmp_path):
    (tmp_path / "a.json").write_text(VERSION_1)
    report = load_report(tmp_path / "a.json")
    assert (report.results[0].difference, report.missing_shards()) == (2e-6, ["2/2"])
    report.save(tmp_path / "b.json")
    stored = json.loads((tmp_path / "b.json").read_text())
    assert stored["results"][0].pop("inputs") is None
    assert stored | {"added later": 1} == json.loads(VERSION_1)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('{"format"', "{format", "is not JSON"),
        ("tenon-suite", "other", "is not a report"),
        ('"stage": "time",', "", "lacks 'stage'"),
        ('"passed"', '"fine"', "no result is 'fine'"),
        ('"until": "time"', '"until": "noon"', "no stage 'noon'"),
        ("2e-6", '"small"', "'difference' cannot be \"small\""),
    ],
)
def test_a_damaged_report_is_refused(tmp_path, old, new, message):
    (tmp_path / "a.json").write_text(VERSION_1.replace(old, new))
    with pytest.raises(InputError, match=message):
        load_report(tmp_path / "a.json")
