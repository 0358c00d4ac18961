"""Models of the transformers library."""

import copy
from typing import Any

import torch
import transformers
from transformers.models.auto import modeling_auto

from tenon.errors import Error
from tenon.suite.export import inputs
from tenon.suite.export.inputs import Inputs, Signature
from tenon.suite.export.network import Network
from tenon.suite.families import Family, Settings, Task

# For each task, the class that builds its models and the table of the classes that it builds.
HEADS: dict[Task, tuple[str, str]] = {
    "question-answering": ("AutoModelForQuestionAnswering", "QUESTION_ANSWERING"),
    "speech-to-text": ("AutoModelForSpeechSeq2Seq", "SPEECH_SEQ_2_SEQ"),
    "text-to-text": ("AutoModelForSeq2SeqLM", "SEQ_TO_SEQ_CAUSAL_LM"),
    "cached-decoder": ("AutoModelForCausalLM", "CAUSAL_LM"),
    "decoder": ("AutoModelForCausalLM", "CAUSAL_LM"),
    "waveform": ("AutoModelForCTC", "CTC"),
    "image": ("AutoModelForImageClassification", "IMAGE_CLASSIFICATION"),
    "image-of-any-size": ("AutoModelForImageClassification", "IMAGE_CLASSIFICATION"),
    "detection": ("AutoModelForObjectDetection", "OBJECT_DETECTION"),
}
TASKS_BY_INPUT: dict[str, Task] = {
    "input_ids": "encoder",
    "input_values": "waveform",
    "pixel_values": "image",
}
RESULTS = ("logits", "start_logits", "end_logits", "pred_boxes")
USUAL_IMAGE_SIZE = 224
# A few cells of a feature map with a stride of 32, so that some are padding.
DETECTION_IMAGE_SIZE = 96


def build(family: Family, settings: Settings) -> Network:
    config = transformers.AutoConfig.for_model(family.architecture, **copy.deepcopy(settings))
    builder = HEADS[family.task][0] if family.task in HEADS else "AutoModel"
    return _network(getattr(transformers, builder).from_config(config), family.task)


def download(name: str) -> Network:
    config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
    saved = (config.architectures or ["AutoModel"])[0]
    kind = getattr(transformers, saved, transformers.AutoModel)
    model = kind.from_pretrained(name, dtype=torch.float32, trust_remote_code=False)
    return _network(model, _task_of(model))


def _task_of(model: Any) -> Task:
    name = type(model).__name__
    for task, (_, table) in HEADS.items():
        if name in getattr(modeling_auto, f"MODEL_FOR_{table}_MAPPING_NAMES").values():
            return task
    if model.main_input_name not in TASKS_BY_INPUT:
        raise Error(f"the suite has no inputs for a {name}; export it, and give the ONNX file")
    task = TASKS_BY_INPUT[model.main_input_name]
    return "text-to-text" if task == "encoder" and model.config.is_encoder_decoder else task


def _network(model: Any, task: Task) -> Network:
    model.eval()
    if task == "cached-decoder":
        with torch.no_grad():
            example = model(torch.full((1, 2), inputs.FIRST_WORD), use_cache=True)
        cache = _tensors_in(example.past_key_values)
        signature = inputs.text_with_cache(model.config.get_text_config().vocab_size, cache)
        return Network(model, signature, _call_with_cache)
    has_cache = task in ("decoder", "text-to-text", "speech-to-text")
    return Network(model, _signature(model.config, task), _call_once if has_cache else _call)


def _signature(config: Any, task: Task) -> Signature:
    if task in ("image", "image-of-any-size", "detection"):
        channels, size = config.num_channels, getattr(config, "image_size", USUAL_IMAGE_SIZE)
        height, width = (size, size) if isinstance(size, int) else size
        if task == "image":
            return inputs.fixed_image(channels, height, width)
        if task == "detection":
            return inputs.padded_image(channels, DETECTION_IMAGE_SIZE)
        return inputs.image(channels, height)
    if task == "waveform":
        return inputs.waveform()
    words = getattr(config, "decoder", config).vocab_size
    if task == "text-to-text":
        encoder = inputs.text(getattr(config, "encoder", config).vocab_size)
    elif task == "speech-to-text" and hasattr(config, "num_mel_bins"):
        encoder = inputs.fixed_spectrogram(config.num_mel_bins, 2 * config.max_source_positions)
    elif task == "speech-to-text":
        encoder = inputs.spectrogram(config.input_feat_per_channel * config.input_channels)
    else:
        return inputs.text(words)
    return inputs.with_decoder(encoder, words)


def _call(model: Any, named: Inputs) -> tuple[Any, ...]:
    result = model(**named)
    return tuple(result[key] for key in RESULTS if key in result) or (result[0],)


def _call_once(model: Any, named: Inputs) -> tuple[Any, ...]:
    return _call(model, named | {"use_cache": False})


def _call_with_cache(model: Any, named: Inputs) -> tuple[Any, ...]:
    tokens, mask, *past = named.values()
    cache = transformers.DynamicCache()
    for layer, (keys, values) in enumerate(zip(past[::2], past[1::2], strict=True)):
        cache.update(keys, values, layer)
    result = model(tokens, attention_mask=mask, past_key_values=cache, use_cache=True)
    return result.logits, *_tensors_in(result.past_key_values)


def _tensors_in(cache: Any) -> list[Any]:
    return [part for layer in cache.layers for part in (layer.keys, layer.values)]
