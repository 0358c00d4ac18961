"""Unchanged programs give ONNX Runtime's results through `tenon exec`."""

import pytest
from neighbours_programs import PROGRAMS, run

# The floats are scores, parts of unit vectors and samples, none of which is above 1.
TOLERANCE = 1e-4
# A waveform is ill-conditioned; `make published` allows the same. On magika, ONNX Runtime's own
# scores are up to 9e-5 from those in f64, where Tenon's are 6e-6, and the files keep changing.
TOLERANCES = {"piper": 1e-3, "magika": 1e-3}


def leaves(value, place=()):
    if isinstance(value, (list, dict)):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(item, (*place, key))
    else:
        yield place, value


@pytest.mark.parametrize("library", PROGRAMS)
def test_a_library_gives_the_same_results_and_compiles_only_once(library, tmp_path):
    tolerance = TOLERANCES.get(library, TOLERANCE)
    want = {
        place: pytest.approx(value, rel=0, abs=tolerance) if isinstance(value, float) else value
        for place, value in leaves(run("onnxruntime", PROGRAMS[library]))
    }
    assert want
    entries = []
    for _ in range(2):
        got = dict(leaves(run("tenon", PROGRAMS[library], cache=tmp_path)))
        assert got == want
        entries.append({(path.name, path.stat().st_ino) for path in tmp_path.glob("*.tenon")})
    assert entries[0] and entries[0] == entries[1]
