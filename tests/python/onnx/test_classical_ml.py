"""The ops of `ai.onnx.ml`."""

import itertools

import numpy as np
import onnx
import pytest
from onnx_checks import (
    Input,
    check,
    float32,
    floats,
    int64,
    integers,
    node_model,
    onnx_runtime,
    specification,
)

import tenon

MODES = [f"BRANCH_{mode}" for mode in ("LEQ", "LT", "GTE", "GT", "EQ", "NEQ")]
FEATURES = 5
ROWS = Input("rows", FEATURES)


def ml(op, *arguments, outputs=1, **attributes):
    return node_model(f"ai.onnx.ml.{op}", arguments, outputs, **attributes)


def tensor(values, dtype=np.float32):
    return onnx.numpy_helper.from_array(np.array(values, dtype))


def samples(*counts, dtype=np.float32):
    """Halves, which often equal a threshold, and some values that are not finite."""
    values = np.array([*np.arange(-2, 2.5, 0.5), np.nan, np.inf, -np.inf], dtype)
    return [values[integers(0, len(values), count, FEATURES)] for count in counts]


def trees(prefix, count, depth, targets_of, modes=MODES[:1], least_weight=-1):
    """The attributes of random trees. `targets_of` gives the targets of a tree's leaves."""
    random = np.random.default_rng(count + depth)
    nodes, weights = [], []

    def grow(tree, number, left):
        if left == 0 or random.random() < 0.25:
            nodes.append((tree, number, "LEAF", 0, 0.0, 0, 0, 0))
            for target in targets_of(tree):
                weights.append((tree, number, target, random.uniform(least_weight, 1)))
            return number + 1
        nodes.append(None)
        place, right = len(nodes) - 1, grow(tree, number + 1, left - 1)
        test = random.choice(modes), random.integers(FEATURES), random.integers(-3, 4) / 2
        nodes[place] = (tree, number, *test, number + 1, right, random.integers(2))
        return grow(tree, right, left - 1)

    for tree in range(count):
        grow(tree, 0, depth)
    names = "treeids nodeids modes featureids values truenodeids falsenodeids"
    names = [f"nodes_{name}" for name in (*names.split(), "missing_value_tracks_true")]
    names += [f"{prefix}_{name}" for name in ("treeids", "nodeids", "ids", "weights")]
    columns = [*zip(*nodes, strict=True), *zip(*weights, strict=True)]
    return {name: np.array(column).tolist() for name, column in zip(names, columns, strict=True)}


def regressor(attributes, x=ROWS, targets=1, **more):
    return ml("TreeEnsembleRegressor", x, n_targets=targets, **attributes | more)


@pytest.mark.parametrize(("depth", "dtype"), [(5, np.float32), (12, np.float32), (4, np.float64)])
def test_trees_take_every_mode_and_missing_values(depth, dtype):
    attributes = trees("target", 21, depth, lambda _: [0], MODES)
    model = regressor(attributes, Input("rows", FEATURES, dtype=dtype), base_values=[0.5])
    check(model, *samples(1, 3, 16, 203, dtype=dtype))


def test_many_rows_go_through_trees_in_blocks_and_none_give_none():
    model = regressor(trees("target", 2100, 2, lambda _: [0]))
    compiled = check(model, *samples(256, 700), atol=1e-3)
    assert compiled.run(samples(0))[0].shape == (0, 1)


@pytest.mark.parametrize(
    ("aggregate", "transform", "targets_of"),
    [
        ("AVERAGE", "PROBIT", lambda _: range(3)),
        ("MIN", "SOFTMAX_ZERO", lambda tree: [tree % 2]),
        ("MAX", "LOGISTIC", lambda tree: [tree % 3]),
    ],
)
def test_trees_aggregate_several_targets(aggregate, transform, targets_of):
    attributes = trees("target", 6, 4, targets_of, least_weight=0.6)
    model = regressor(attributes, targets=3, aggregate_function=aggregate, post_transform=transform)
    check(model, *samples(2, 40))


def test_trees_with_too_many_features_for_one_word_are_right():
    attributes = trees("target", 3, 14, lambda _: [0], MODES)
    wide = 1 << 23
    attributes["nodes_featureids"] = [wide - 1 - each for each in attributes["nodes_featureids"]]
    x = np.zeros((1, wide), np.float32)
    x[:, -FEATURES:] = samples(1)[0]
    check(regressor(attributes, Input(1, wide)), x)


@pytest.mark.parametrize(
    ("labels", "targets_of", "least_weight", "more"),
    [
        ([4, 9], lambda _: [0], 0, {}),
        ([4, 9], lambda _: [0], -1, {"post_transform": "LOGISTIC", "base_values": [0.3]}),
        ([4, 9], lambda _: [1], -1, {}),
        ([4, 9], lambda _: [0], -1, {"base_values": [0.5, 0.2]}),
        ([4, 9], lambda _: [1], -1, {"base_values": [0.5], "post_transform": "LOGISTIC"}),
        ([4, 9, 2], lambda tree: [tree % 3], -1, {"post_transform": "SOFTMAX"}),
        ([4, 9, 2, 7, 1], lambda _: range(5), 0, {"base_values": [0.1, 0.2, 0.3, 0.4, 0.5]}),
    ],
)
def test_tree_classifiers_follow_onnx_runtime(labels, targets_of, least_weight, more):
    attributes = trees("class", 3 * len(labels) - 3, 4, targets_of, least_weight=least_weight)
    attributes["class_weights"] = [weight / 3 for weight in attributes["class_weights"]]
    model = ml(
        "TreeEnsembleClassifier", ROWS, outputs=2, classlabels_int64s=labels, **attributes | more
    )
    check(model, *samples(1, 50))


@pytest.mark.parametrize("more", [{}, {"base_values": [0.0] * 4}])
def test_a_class_that_no_leaf_scores_wins_only_by_a_base_value(more):
    turns = itertools.cycle([[1], [2, 3], [3], [2]])
    attributes = trees("class", 2, 4, lambda _: next(turns))
    attributes["class_weights"] = [-abs(weight) for weight in attributes["class_weights"]]
    attributes["classlabels_int64s"] = [4, 9, 2, 7]
    check(ml("TreeEnsembleClassifier", ROWS, outputs=2, **attributes | more), *samples(1, 50))


def test_a_tree_tests_membership_of_sets_and_may_share_a_child():
    model = ml(
        "TreeEnsemble",
        Input("rows", 1, dtype=np.float64),
        n_targets=2,
        tree_roots=[0, 1],
        nodes_modes=tensor([6, 6], np.uint8),
        nodes_featureids=[0, 0],
        nodes_splits=tensor([0, 0], np.float64),
        membership_values=tensor([9, 2, 5, 7, 3, np.nan, 4, 5, np.nan], np.float64),
        nodes_missing_value_tracks_true=[1, 0],
        nodes_truenodeids=[0, 0],
        nodes_trueleafs=[1, 1],
        nodes_falsenodeids=[1, 1],
        nodes_falseleafs=[0, 1],
        leaf_targetids=[0, 1],
        leaf_weights=tensor([1, 10], np.float64),
    )
    x = np.array([[1, 2, 2.5, 3, 4, 5, 7, 9, 10, np.nan]]).T
    first, second = np.isin(x, [9, 2, 5, 7, 3, 4]) | np.isnan(x), np.isin(x, [4, 5])
    hits = first.astype(float) + second
    np.testing.assert_array_equal(tenon.compile(model).run([x])[0], np.c_[hits, 10 * (2 - hits)])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"nodes_truenodeids": [0, 0, 0]}, "a tree has a cycle"),
        ({"nodes_truenodeids": [7, 0, 0]}, "tree 0 has no node 7"),
        ({"nodes_featureids": [5, 0, 0]}, "its trees read 6 features, and its input has 5"),
        ({"nodes_featureids": [-1, 0, 0]}, "tests the feature -1"),
        ({"target_ids": [0, 1]}, "the target 1, and there are 1"),
        ({"nodes_values": [0.0]}, "'nodes_values' has 1 entries, and needs 3"),
    ],
)
def test_malformed_trees_are_refused(change, message):
    stump = {
        "nodes_treeids": [0, 0, 0],
        "nodes_nodeids": [0, 1, 2],
        "nodes_modes": ["BRANCH_LEQ", "LEAF", "LEAF"],
        "nodes_featureids": [0, 0, 0],
        "nodes_values": [0.0, 0.0, 0.0],
        "nodes_truenodeids": [1, 0, 0],
        "nodes_falsenodeids": [2, 0, 0],
        "target_treeids": [0, 0],
        "target_nodeids": [1, 2],
        "target_ids": [0, 0],
        "target_weights": [1.0, 2.0],
    }
    with pytest.raises(tenon.CompileError, match=f"node 'n'.*{message}"):
        tenon.compile(regressor(stump | change))


def numbers(count):
    return floats(count).tolist()


@pytest.mark.parametrize(
    ("labels", "scores", "transform"),
    [([3, 8], 1, "NONE"), ([3, 8], 1, "LOGISTIC"), ([3, 8, 5], 3, "SOFTMAX")],
)
def test_linear_classifiers(labels, scores, transform):
    weights = {"coefficients": numbers(scores * FEATURES), "intercepts": numbers(scores)}
    more = {"classlabels_ints": labels, "post_transform": transform}
    check(ml("LinearClassifier", ROWS, outputs=2, **weights, **more), floats(9, FEATURES))


@pytest.mark.parametrize(
    ("kernel", "counts", "has_probabilities"),
    [("RBF", [3, 2], True), ("POLY", [2, 3], False), ("SIGMOID", [2, 1, 3, 2], True)],
)
def test_svm_classifiers(kernel, counts, has_probabilities):
    pairs = len(counts) * (len(counts) - 1) // 2
    model = ml(
        "SVMClassifier",
        ROWS,
        outputs=2,
        classlabels_ints=[10 - each for each in range(len(counts))],
        kernel_type=kernel,
        kernel_params=[0.2, 0.5, 3.0],
        vectors_per_class=counts,
        support_vectors=numbers(sum(counts) * FEATURES),
        coefficients=numbers(sum(counts) * (len(counts) - 1)),
        rho=numbers(pairs),
        **{"prob_a": numbers(pairs), "prob_b": numbers(pairs)} if has_probabilities else {},
    )
    check(model, floats(1, FEATURES), floats(20, FEATURES))


SVM = {"support_vectors": numbers(3 * FEATURES), "coefficients": numbers(3), "rho": [0.1]}


@pytest.mark.parametrize(
    ("op", "attributes"),
    [
        ("LinearRegressor", {"targets": 2, "coefficients": numbers(10), "intercepts": numbers(2)}),
        ("SVMRegressor", {"n_supports": 3, "kernel_params": [0.0, 0.0, 0.0], **SVM}),
        ("Scaler", {"offset": numbers(FEATURES), "scale": numbers(FEATURES)}),
        ("Normalizer", {"norm": "MAX"}),
        ("Normalizer", {"norm": "L2"}),
        ("Binarizer", {"threshold": 1.0}),
        ("Imputer", {"replaced_value_float": 1.0, "imputed_value_floats": numbers(FEATURES)}),
        ("OneHotEncoder", {"cats_int64s": [2, -1, 0]}),
        ("FeatureVectorizer", {"inputdimensions": [7]}),
        ("FeatureVectorizer", {"inputdimensions": [2]}),
    ],
)
def test_ops_on_rows_of_features(op, attributes):
    x = integers(-4, 5, 6, FEATURES).astype(np.float32) / 2
    x[0] = 0
    check(ml(op, ROWS, **attributes), x)


def test_a_label_encoder_finds_nans_and_both_zeros():
    keys = [3.5, np.nan, 0.0, -2.0, 7.0]
    model = ml("LabelEncoder", Input("n"), keys_floats=keys, values_int64s=[1, 2, 3, 4, 2**60 + 1])
    check(model, float32([*keys, -0.0, 1, -9, 99]))


def test_a_label_encoder_takes_tensors():
    lists = {"keys_int64s": [5, -3], "values_tensor": tensor([7, 8], np.int16)}
    model = ml(
        "LabelEncoder", Input("n", dtype=np.int64), default_tensor=tensor([4], np.int16), **lists
    )
    check(model, int64([5, 0, -3]), reference=specification)


def test_an_unknown_category_fails_the_call_if_the_encoder_asks_for_that():
    model = ml("OneHotEncoder", Input("n", dtype=np.int64), cats_int64s=[1, 2], zeros=0)
    compiled = check(model, int64([2, 1]))
    with pytest.raises(tenon.Error, match=r"node 'n'.*1 of its input's values are not among"):
        compiled.run([int64([2, 3])])


def test_string_labels_are_refused_with_the_remedy():
    attributes = {"coefficients": numbers(10), "classlabels_strings": ["cat", "dog"]}
    with pytest.raises(tenon.CompileError, match=r"node 'n'.*train on integer labels"):
        tenon.compile(ml("LinearClassifier", ROWS, outputs=2, **attributes))


@pytest.mark.parametrize(
    ("key", "labels"),
    [("int64", "classlabels_int64s = [7, -2]"), ("string", 'classlabels_strings = ["a", "b"]')],
)
def test_zip_map_gives_a_matrix_and_in_a_session_dicts(key, labels):
    model = onnx.parser.parse_model(f"""
        <ir_version: 9, opset_import: ["": 18, "ai.onnx.ml": 1]>
        main (float[n, 2] x) => (seq(map({key}, float[])) y) {{
          maps = ai.onnx.ml.ZipMap<{labels}>(x)
          y = Identity(maps)
        }}""")
    x = floats(3, 2)
    np.testing.assert_array_equal(tenon.compile(model).run([x])[0], x)
    ours = tenon.InferenceSession(model.SerializeToString())
    model.graph.node[0].output[0] = model.graph.node.pop().output[0]
    theirs = onnx_runtime(model)
    assert ours.run(None, {"x": x}) == theirs.run(None, {"x": x})
    assert ours.get_outputs()[0].type == theirs.get_outputs()[0].type


def test_a_session_finds_the_keys_of_a_zip_map_in_a_function_unless_they_are_in_doubt():
    def run(other):
        model = onnx.parser.parse_model(f"""
            <ir_version: 9, opset_import: ["": 18, "ai.onnx.ml": 1, "local": 1]>
            main (float[n, 2] x) => (seq(map(int64, float[])) y) {{ y = local.Zip(x) }}
            <domain: "local", opset_import: ["ai.onnx.ml": 1]>
            Zip(x) => (y) {{
              y = ai.onnx.ml.ZipMap<classlabels_int64s = [7, 2]>(x)
              z = ai.onnx.ml.ZipMap<classlabels_int64s = {other}>(x)
            }}""")
        session = tenon.InferenceSession(model.SerializeToString())
        return session.run(None, {"x": np.float32([[0.25, 0.75]])})

    assert run([7, 2]) == [[{7: 0.25, 2: 0.75}]]
    with pytest.raises(tenon.CompileError, match="which ZipMap gives the keys of the output 'y'"):
        run([1, 2])
