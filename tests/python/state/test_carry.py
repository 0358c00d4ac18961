"""Carried state, against ONNX Runtime with the state fed back by hand."""

import numpy as np
import onnx.parser
import onnxruntime
import pytest
from cpu.test_decoder import HEADS, SIZE, WIDTH, command, decoder

import tenon
from tenon.cli.profile import evaluate

random = np.random.default_rng(0)


def noise(*shape):
    return random.standard_normal(shape, dtype="f")


def parsed(graph):
    return onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": 18]> model {graph}')


def updates(model):
    return {each["name"]: each.get("update") for each in model.summary["state"]}


class ByHand:
    def __init__(self, model, pairs, state):
        source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
        self.session = onnxruntime.InferenceSession(source)
        self.pairs, self.state = pairs, state

    def check(self, session, **inputs):
        names = [output.name for output in self.session.get_outputs()]
        wanted = dict(zip(names, self.session.run(None, inputs | self.state), strict=True))
        self.state = {state: wanted.pop(output) for output, state in self.pairs.items()}
        got = dict(zip(wanted, session.run(inputs), strict=True)) | session.get_state()
        assert got.keys() == (wanted | self.state).keys()
        for name, want in (wanted | self.state).items():
            np.testing.assert_allclose(got[name], want, rtol=1e-4, atol=1e-5, err_msg=name)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return decoder(tmp_path_factory.mktemp("carry") / "decoder.onnx", 2)


@pytest.fixture(scope="module")
def model(path):
    return tenon.compile(path, carry="auto")


class Conversation(ByHand):
    def __init__(self, path, session, batch):
        empty = np.zeros((batch, HEADS, 0, SIZE), "f")
        pairs = {"present0": "past0", "present1": "past1"}
        super().__init__(path, pairs, {"past0": empty, "past1": empty})
        self.tenon = session

    def say(self, count):
        batch, _, past, _ = self.state["past0"].shape
        self.check(self.tenon, x0=noise(batch, count, WIDTH), mask=noise(batch, past + count))
        assert self.tenon.length == past + count


def test_a_cache_is_appended_to_and_read_where_it_lies(path, model):
    assert [port.name for port in model.inputs] == ["x0", "mask"]
    assert [port.name for port in model.outputs] == ["x2"]
    assert updates(model) == dict.fromkeys(["past0", "past1"], "appended in place")
    # The updates take the place of the copies, and nothing else is added.
    plain = tenon.compile(path).summary["kernels"]
    assert plain.pop("pointwise") == 2
    assert model.summary["kernels"] == plain | {"update": 2}


def test_sessions_grow_apart_and_start_again_at_another_batch(path, model):
    first, second = Conversation(path, model.session(), 2), Conversation(path, model, 1)
    for count in (5, 1, 20, 1, 70, 1, 1):
        first.say(count)
        second.say(count + 1)
    first.tenon.reset()
    again = Conversation(path, first.tenon, 3)
    for count in (1, 200, 1):
        again.say(count)


def test_the_same_results_without_the_append(path):
    model = tenon.compile(path, carry={"present*": "past*"}, disable="append-in-place")
    assert set(updates(model).values()) == {"replaced"}
    talk = Conversation(path, model, 2)
    for past, count in ((0, 4), (4, 1)):
        talk.check(model, x0=noise(2, count, WIDTH), mask=noise(2, past + count))


def test_truncate_reorder_and_set(path, model):
    talk = Conversation(path, model.session(), 2)
    talk.say(9)
    talk.tenon.truncate(4)
    talk.state = {name: value[:, :, :4] for name, value in talk.state.items()}
    talk.say(2)
    for rows in ([1, 0, 1], [2, 2, 0], [1]):
        talk.tenon.reorder(np.array(rows))
        talk.state = {name: value[rows] for name, value in talk.state.items()}
        talk.say(1)
    talk.state = {name: noise(4, HEADS, 11, SIZE) for name in talk.state}
    talk.tenon.set_state(talk.state)
    talk.say(3)


def test_a_refused_request_leaves_the_state(path, model):
    talk = Conversation(path, model.session(), 2)
    talk.say(3)
    session = talk.tenon
    for request, fault in [
        (lambda: session.truncate(4), "length 4, as it has 3"),
        (lambda: session.truncate(-1), "length -1"),
        (lambda: session.truncate(1.5), "must be an integer"),
        (lambda: session.reorder([0, 2]), "no row 2"),
        (lambda: session.set_state({"past9": 0}), "no state 'past9'"),
        (lambda: session.set_state({"past0": noise(2, 3)}), "state 'past0' must have rank 4"),
        (lambda: session(noise(2, 1, WIDTH), noise(2, 9)), "cannot broadcast"),
        (lambda: session(noise(3, 1, WIDTH), noise(3, 4)), "past0"),
    ]:
        with pytest.raises(tenon.InputError, match=fault):
            request()
    talk.say(1)


def test_a_call_that_fails_after_its_append_leaves_the_state():
    source = parsed("""(float[n] x, int64[1] at, float[p] past) => (float[1] y, float[?] present) {
        present = Concat<axis = 0>(past, x)
        y = Gather(present, at)
    }""")
    model = tenon.compile(source, carry="auto")
    model.run([[1.0, 2.0], [0]])
    with pytest.raises(tenon.RunError, match="out of range"):
        model.run([np.ones(100, "f"), [500]])
    with tenon.Limits(memory=1000), pytest.raises(tenon.RunError, match="the state 'past'"):
        model.run([np.ones(1000, "f"), [0]])
    assert model.run([[3.0], [-1]])[0] == 3
    assert model.get_state()["past"].tolist() == [1, 2, 3]


# Each has the input x[b, n, 4], the output y, and the state's first shape and its update.
GRAPHS = {
    "along the last axis": (
        "float[b, 4, p]",
        """t = Transpose<perm = [0, 2, 1]>(x)
           present = Concat<axis = 2>(past, t)
           y = MatMul(x, present)""",
        (2, 4, 0),
        "appended in place",
    ),
    "twice": (
        "float[c, p, 4]",
        """once = Concat<axis = 1>(past, x)
           minus = Neg(x)
           present = Concat<axis = 1>(once, minus, x)
           y = Concat<axis = 1>(once, past, present)""",
        (2, 0, 4),
        "appended in place",
    ),
    "stored transposed": (
        "float[p, b, 4]",
        """t = Transpose<perm = [1, 0, 2]>(past)
           y = Concat<axis = 1>(t, x)
           present = Transpose<perm = [1, 0, 2]>(y)""",
        (0, 2, 4),
        "appended in place",
    ),
    "keys and values stacked": (
        "float[2, b, p, 4]",
        """k = Gather(past, zero)
           v = Gather(past, one)
           minus = Neg(x)
           keys = Concat<axis = 1>(k, x)
           values = Concat<axis = 1>(v, minus)
           y = Mul(keys, values)
           a = Unsqueeze(keys, front)
           c = Unsqueeze(values, front)
           present = Concat<axis = 0>(a, c)""",
        (2, 2, 0, 4),
        "appended in place",
    ),
    "stacked the other way round": (
        "float[2, b, p, 4]",
        """k = Gather(past, one)
           v = Gather(past, zero)
           minus = Neg(x)
           keys = Concat<axis = 1>(k, x)
           values = Concat<axis = 1>(v, minus)
           y = Mul(keys, values)
           a = Unsqueeze(keys, front)
           c = Unsqueeze(values, front)
           present = Concat<axis = 0>(a, c)""",
        (2, 2, 0, 4),
        "replaced",
    ),
    "prepended": (
        "float[b, p, 4]",
        """present = Concat<axis = 1>(x, past)
           y = Neg(present)""",
        (2, 0, 4),
        "replaced",
    ),
    "a sliding window": (
        "float[b, p, 4]",
        """y = Concat<axis = 1>(past, x)
           present = Slice(y, start, end, second)""",
        (2, 0, 4),
        "slid in place",
    ),
    "a window that is cut before it grows": (
        "float[b, p, 4]",
        """kept = Slice(past, start, end, second)
           present = Concat<axis = 1>(kept, x)
           y = Concat<axis = 1>(present, past)""",
        (2, 0, 4),
        "slid in place",
    ),
    "a window that is stored transposed": (
        "float[p, b, 4]",
        """t = Transpose<perm = [1, 0, 2]>(past)
           y = Concat<axis = 1>(t, x)
           kept = Slice(y, start, end, second)
           present = Transpose<perm = [1, 0, 2]>(kept)""",
        (0, 2, 4),
        "slid in place",
    ),
    "the first positions": (
        "float[b, p, 4]",
        """y = Concat<axis = 1>(past, x)
           six = Neg(start)
           present = Slice(y, front, six, second)""",
        (2, 0, 4),
        "replaced",
    ),
    "a window of a fixed size": (
        "float[b, 6, 4]",
        """y = Concat<axis = 1>(past, x)
           present = Slice(y, start, end, second)""",
        (2, 6, 4),
        "replaced",
    ),
    "a running sum with its own batch": (
        "float[c, 1, 4]",
        """sum = ReduceSum(x, second)
           present = Add(past, sum)
           y = Add(past, x)""",
        (2, 1, 4),
        "replaced",
    ),
    "passed through": (
        "float[b, 1, 4]",
        """present = Identity(past)
           y = Add(past, x)""",
        (2, 1, 4),
        "unchanged",
    ),
}


@pytest.mark.parametrize("name", GRAPHS)
def test_any_graph_carries_its_state(name):
    past, body, first, update = GRAPHS[name]
    unknown = ", ".join("?" * len(first))
    source = parsed(f"""(float[b, n, 4] x, {past} past)
        => (float[?, ?, ?] y, float[{unknown}] present)
        <int64 zero = {{0}}, int64 one = {{1}}, int64[1] front = {{0}}, int64[1] second = {{1}},
         int64[1] start = {{-6}}, int64[1] end = {{9223372036854775807}}>
        {{ {body} }}""")
    model = tenon.compile(source, carry="present=past")
    assert updates(model) == {"past": update}
    reference = ByHand(source, {"present": "past"}, {"past": np.zeros(first, "f")})
    for count in (3, 1, 30, 1, *[2] * 40):
        reference.check(model, x=noise(2, count, 4))
    axis = past[6:-1].replace("c", "b").split(", ").index("b")
    reference.state = {"past": noise(*reference.state["past"].shape)}
    model.set_state(reference.state)
    model.reorder([1, 1, 0])
    reference.state["past"] = reference.state["past"].take([1, 1, 0], axis)
    reference.check(model, x=noise(3, 2, 4))
    if update in ("replaced", "slid in place"):
        with pytest.raises(tenon.InputError, match="'past' cannot be truncated"):
            model.truncate(1)


def test_only_the_last_position_meets_the_vocabulary():
    source = parsed("""(float[b, n, 8] x, float[8, 5] w, float[5] bias) => (float[b, n, 5] logits)
        <int64[2] flat = {-1, 8}, int64[1] words = {5}> {
        rows = Reshape(x, flat)
        product = Gemm(rows, w, bias)
        capped = Tanh(product)
        front = Shape<end = 2>(x)
        shape = Concat<axis = 0>(front, words)
        logits = Reshape(capped, shape)
    }""")
    model = tenon.compile(source, last_logits=True)
    w, bias = noise(8, 5), noise(5)
    for x in (noise(3, 7, 8), noise(2, 1, 8)):
        np.testing.assert_allclose(model(x, w, bias), np.tanh(x[:, -1:] @ w + bias), atol=1e-5)
    flops = sum(evaluate(each["flops"], {"b": 3, "n": 7}) for each in model.summary["program"])
    assert flops == 2 * 3 * 8 * 5


def test_last_logits_never_cuts_a_batch():
    def source(axis):
        return parsed(f"""(int64[b, n] ids) => (float[?, 5] logits) <float[2] levels = {{0, 1}},
            int64 five = {{5}}, int64[1] axis = {{{axis}}}> {{
            sum = ReduceSum<keepdims = 0>(ids, axis)
            logits = OneHot(sum, five, levels)
        }}""")

    model = tenon.compile({"a": source(1), "b": source(1)}, last_logits=True)
    assert model([[1, 2], [0, 1], [2, 2]]).argmax(1).tolist() == [3, 1, 4]
    with pytest.raises(tenon.OptionError, match="axis of positions is not known"):
        tenon.compile(source(0), last_logits=True)


def named(pairs):
    inputs = ", ".join(f'float[2] "{name}"' for name in pairs)
    outputs = ", ".join(f'float[2] "{name}"' for name in reversed(pairs.values()))
    nodes = "\n".join(f'"{output}" = Neg("{name}")' for name, output in pairs.items())
    return parsed(f"({inputs}) => ({outputs}) {{ {nodes} }}")


def test_auto_pairs_the_usual_names_and_no_others():
    usual = {
        "past_key_values.0.decoder.key": "present.0.decoder.key",
        "past_key_values.0.encoder.key": "present.0.encoder.key",
        "past.10.value": "present.10.value",
        "past_1_value": "present_1_value",
        "state": "stateN",
        "h0": "hn",
        "c_0": "c_0_out",
        "c_1": "c_1_out",
        "c_in": "c_out",
        "cached_len_2": "new_cached_len_2",
    }
    others = {"input": "output", "audio_in": "audio_out", "hidden_states": "output_hidden_states"}
    model = tenon.compile(named(usual | others), carry="auto")
    assert [port.name for port in model.inputs] == list(others)
    model.set_state({name: [float(number)] * 2 for number, name in enumerate(usual)})
    model.run([noise(2)] * 3)
    assert [value[0] for value in model.get_state().values()] == [-n for n in range(len(usual))]


@pytest.mark.parametrize(
    ("carry", "fault"),
    [
        ("auto", "no output and input have the usual names"),
        ("y", "expected OUT=IN"),
        ("q=a", "no output 'q'"),
        ("y=q", "no input 'q'"),
        ("*=a", "same number of"),
        ("z=a", r"'z' is f32\[4\], which does not fit the input 'a', f32\[2\]"),
        (["y=a", "y=b"], "'y' is carried twice"),
        (["y=a", "w=a"], "'a' is fed by two"),
    ],
)
def test_a_wrong_pair_is_refused(carry, fault):
    source = parsed("""(float[2] a, float[2] b) => (float[2] y, float[4] z, float[2] w) {
        y = Add(a, b)
        z = Concat<axis = 0>(y, b)
        w = Neg(a)
    }""")
    with pytest.raises(tenon.OptionError, match=fault):
        tenon.compile(source, carry=carry)


def test_the_commands_take_and_save_state(path, model, tmp_path):
    artifact = tmp_path / "carried.tenon"
    model.save(artifact)
    assert "(appended in place)" in command("inspect", artifact)
    state = tmp_path / "state.npz"
    command("run", artifact, "--dim=s=3", "--dim=t=3", "--save-state", state)
    command("run", artifact, "--input", state, "--dim=t=4", "--save-state", state)
    assert np.load(state)["past1"].shape == (1, HEADS, 4, SIZE)
    sizes = ["--dim=p0=7", "--dim=p1=7", "--dim=t=8", "--seconds=0.01"]
    assert "ONNX Runtime" in command("bench", path, "--carry=auto", *sizes, "--against=onnxruntime")
    assert "Simulation of 8" in command(
        "bench", path, "--carry=auto", *sizes, "--simulate-threads=8"
    )


def test_a_cache_in_the_torch_dialect():
    kind = "!torch.vtensor<[?,?],f32>"
    text = f"""func.func @main(%x: {kind}, %old: {kind}) -> ({kind}, {kind}) {{
      %axis = torch.constant.int -1
      %parts = torch.prim.ListConstruct %old, %x : ({kind}, {kind}) -> !torch.list<vtensor>
      %new = torch.aten.cat %parts, %axis : !torch.list<vtensor>, !torch.int -> {kind}
      %y = torch.aten.neg %new : {kind} -> {kind}
      return %y, %new : {kind}, {kind}
    }}"""
    model = tenon.compile(text.encode(), carry="auto")
    assert list(updates(model).values()) == ["appended in place"]
    x = noise(3, 30)
    for start, end in ((0, 4), (4, 5), (5, 30)):
        np.testing.assert_array_equal(model(x[:, start:end]), -x[:, :end])
