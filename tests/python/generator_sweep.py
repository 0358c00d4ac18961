"""Compares greedy tokens with transformers', for every causal model type built small."""

import argparse
import copy
import json
import sys
import traceback
import warnings
from collections import Counter
from functools import partial
from pathlib import Path

import torch
import transformers
from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES as CLASSES

import tenon
from tenon.compiler.fx.export import export_program
from tenon.pytorch.generative import compile_generator, export_generator
from tenon.suite.export import inputs
from tenon.suite.export.network import Network, randomise
from tenon.suite.export.shrinking import WIDTH, parts_of, shrink
from tenon.suite.processes import Job, Limits, run_jobs
from tenon.suite.results import Result

COUNT = 16
PROMPTS = [[15, 19, 13, 27, 11, 40, 9], [18], [24, 24, 20]]
MOST_PARAMETERS = 150_000_000
WIDEST = 1024
LIMITS = Limits(seconds=900, bytes=6 << 30)
# The share of the types that export which must pass.
GOAL = 0.95
# For types whose default config cannot generate, or stays large.
EXPERTS = {"n_routed_experts": 8, "n_shared_experts": 1, "num_experts_per_tok": 2}
NARROW = {"hidden_size": 64, "num_attention_heads": 4, "num_key_value_heads": 4}
SETTINGS = {
    "bailing_hybrid": {"n_group": 1, "topk_group": 1},
    "bamba": {"num_hidden_layers": 2, "attn_layer_indices": [1]},
    "dbrx": {"attn_config": {"rope_theta": 1e4, "clip_qkv": 8.0}, "d_model": 64, "n_heads": 4},
    "deepseek_v2": EXPERTS,
    "dots1": EXPERTS,
    "lfm2_moe": {"num_hidden_layers": 2, "layer_types": ["conv", "full_attention"]},
    "nemotron": {"num_key_value_heads": 8},
    "xmod": {"default_language": "en_XX"},
    "zamba2": NARROW | {"num_hidden_layers": 2, "layers_block_type": ["mamba", "hybrid"]},
    "granitemoehybrid": {"num_hidden_layers": 2, "layer_types": ["mamba", "attention"]},
    "gemma3n_text": {"hidden_size": 64, "intermediate_size": 64},
}


def greedy(model, prompt):
    tokens = torch.tensor([prompt])
    return model.generate(tokens, max_new_tokens=COUNT)[0, len(prompt) :].tolist()


def small_model(kind, narrows=True, least_layers=1):
    cls = getattr(transformers, CLASSES[kind])
    config = transformers.AutoConfig.for_model(kind, **copy.deepcopy(SETTINGS.get(kind, {})))
    shrink(config, narrows, crops=True)
    if not isinstance(config, cls.config_class):
        config = config.get_text_config(decoder=True)
    for part in parts_of(config):
        if hasattr(part, "is_decoder"):
            part.is_decoder = True
        if vars(part).get("num_hidden_layers") == 1:
            part.num_hidden_layers = least_layers
        # `shrink` narrows a model by dropping heads, and a recurrent one may have none.
        if narrows and (width := vars(part).get("hidden_size", 0)) > WIDEST:
            widths = [name for name, value in vars(part).items() if value == width]
            vars(part).update(dict.fromkeys(filter(WIDTH.fullmatch, widths), WIDEST // 8))
    with torch.device("meta"):
        if (count := cls(config).num_parameters()) > MOST_PARAMETERS:
            raise ValueError(f"it still has {count} parameters")
    torch.manual_seed(0)
    model = cls(config).float()
    model.generation_config = transformers.GenerationConfig()
    randomise(network_of(model), is_tiny=True)
    return model


def network_of(model):
    def call(model, named):
        return (model(**named, use_cache=False).logits,)

    return Network(model, inputs.text(100), call)


def build(kind):
    errors = []
    for choice in ((True, 1), (True, 2), (False, 1)):
        try:
            model = small_model(kind, *choice)
            return model, [greedy(model, prompt) for prompt in PROMPTS]
        except Exception as error:
            errors.append(error)
    raise errors[0]


def exports(model):
    """Whether torch.export takes a plain call, with no cache, at any batch and length."""
    network = network_of(model)
    dims = [dict.fromkeys((0, 1), torch.export.Dim.DYNAMIC)] * len(network.names)
    try:
        export_program(network, network.arguments(0), dims)
    except tenon.Error:
        return False
    return True


def differences(compiled, wanted):
    generate = partial(tenon.generate, max_new_tokens=COUNT)
    if [generate(compiled, prompt) for prompt in PROMPTS] != wanted:
        yield "alone"
    if generate(compiled, PROMPTS) != wanted:
        yield "in a padded batch"
    if compiled.state:
        session = compiled.session()
        tenon.generate(session, PROMPTS[0][:4], max_new_tokens=0)
        if generate(session, PROMPTS[0][4:]) != wanted[0]:
            yield "after a prompt in two parts"


def work(result, announce):
    model = None
    result.status = "not built"
    try:
        model, wanted = build(result.model)
        faults = list(differences(compile_generator(model), wanted))
        result.status = "wrong" if faults else "passed"
        result.error = f"the tokens differ {', '.join(faults)}" if faults else None
    except Exception as error:
        result.error = f"{type(error).__name__}: {error}"
        result.inputs = traceback.format_exc()
        if model is not None and not isinstance(error, tenon.Error):
            result.status = "failed"
        elif model is not None:
            result.status = "refused" if exports(model) else "not exported"


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("types", nargs="*", help="run these again (default: all without a result)")
    parser.add_argument("--json", type=Path, default=Path("build/generators.json"))
    parser.add_argument("--retry", action="store_true", help="also run those that did not pass")
    parser.add_argument("--jobs", type=int, default=1)
    return parser.parse_args()


def main():
    options = parse_options()
    report = json.loads(options.json.read_text()) if options.json.exists() else {}
    kinds = options.types or [
        kind
        for kind in CLASSES
        if kind not in report or (options.retry and report[kind]["status"] != "passed")
    ]
    warnings.simplefilter("ignore")
    transformers.logging.set_verbosity_error()
    # A pool of threads does not survive a fork.
    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    if len(kinds) > 1:
        # One export imports and caches much of what the others need.
        export_generator(small_model("llama"))
    jobs = (Job(Result(kind, None, "generate", ""), work) for kind in kinds)
    for result in run_jobs(jobs, options.jobs, LIMITS):
        outcome = {"status": result.status, "error": result.error, "traceback": result.inputs}
        report[result.model] = outcome
        options.json.write_text(json.dumps(report, indent=1))
        reason = (result.error or "").partition("\n")[0]
        print(f"{result.model:28}{result.status:14}{reason}", flush=True)

    counts = Counter(each["status"] for each in report.values())
    exported = len(report) - counts["not built"] - counts["not exported"]
    print(", ".join(f"{count} {status}" for status, count in counts.most_common()))
    print(f"{counts['passed']} of the {exported} that export pass")
    return int(bool(counts["wrong"] or counts["failed"]) or counts["passed"] < GOAL * exported)


if __name__ == "__main__":
    sys.exit(main())
