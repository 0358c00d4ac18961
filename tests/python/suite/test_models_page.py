import runpy
from dataclasses import replace
from pathlib import Path

from tenon.suite.results import Criteria, Report, Result
from tenon.suite.samples import NOT_BUILT

render = runpy.run_path(Path(__file__).parents[3] / "scripts/models_page.py")["render"]


def page_of(*results):
    return render(Report(Criteria("compare", None, 1e-5), results=list(results))).splitlines()


def test_each_cause_takes_one_line():
    def stopped(model, route, status, stage, error):
        return Result(model, "tiny", route, "tenon suite", status, stage, f"{error}\nthe log")

    lines = page_of(
        stopped("gpt2", "export", "unsupported", "export", "no <max at 0x7f9a>, {'a': 'b'}"),
        stopped("t5", "onnx", "unsupported", "export", "no <max at 0x7c1b>, {'c': {'d': 1}}"),
        stopped("t5", "export", "failed", "import", "no rule for a|b in /home/me/t5.pt2"),
    )
    assert lines[lines.index("| Result | Cause | Models |") + 2 :] == [
        r"| failed at import | `no rule for a\|b in ` | `t5` (export) |",
        "| unsupported | `no <max>, {…}` | `gpt2` (export), `t5` (onnx) |",
    ]


def test_a_model_that_passes_shows_its_difference_and_no_cause():
    passed = Result("a/b", None, "onnx", "tenon suite", "passed", difference=2e-6, model_bytes=1500)
    assert page_of(passed)[-1] == "| `a/b` | 1.5 kB | 2.0e-06 |"


def test_architectures_are_counted_and_leave_the_other_tables_alone():
    def result(name, *ending):
        return Result(f"transformers/{name}", "tiny", "export", "tenon suite", *ending)

    results = [
        result("llama", "passed", "compare"),
        replace(result("pixtral", "passed", "compare"), shapes=1),
        result("bert", "unsupported", "export", NOT_BUILT),
        result("t5", "unsupported", "export", "a guard"),
        result("vit", "failed", "import", "no rule"),
    ]
    report = Report(Criteria("compare", None, 1e-5), results=results)
    page = render(report, "# Tested models\n\nOld tables\n")
    assert page.startswith("# Tested models\n\nOld tables\n\n## Every architecture")
    assert "| 5 | 1 | 1 | 0 | 1 | 1 | 1 |" in page
    assert "The run is not complete." in page
    assert "tries: `transformers/pixtral`." in page
    assert render(report, page) == page
