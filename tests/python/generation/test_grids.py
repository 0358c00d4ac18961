"""Images of any size with positions of several axes, as in Qwen2-VL, against transformers."""

import pytest
import torch
import transformers
from generation.test_caches import HEADS
from generation.test_generate import WORDS, seeded

import tenon
from tenon.pretrained.generative.media import media_of, token_types_of
from tenon.pytorch.generative import compile_generator

IMAGE, VIDEO, START, END = range(WORDS - 4, WORDS)
ROTATION = {"rope_type": "default", "rope_theta": 10.0, "mrope_section": [2, 1, 1]}
TEXT = HEADS | {"rope_parameters": ROTATION, "initializer_range": 0.3}
TOWER = {"depth": 2, "num_heads": 2, "patch_size": 2, "initializer_range": 0.3}
WIDTHS = {"hidden_size": 16, "intermediate_size": 16, "out_hidden_size": 16}
CONFIGS = {
    "windows": lambda: transformers.Qwen2_5_VLConfig(
        text_config=TEXT,
        vision_config=TOWER | WIDTHS | {"window_size": 8, "fullatt_block_indexes": [1]},
        image_token_id=IMAGE,
        video_token_id=VIDEO,
    ),
    "deepstack": lambda: transformers.Qwen3VLConfig(
        text_config=TEXT | {"head_dim": 8},
        vision_config=TOWER
        | WIDTHS
        | {"num_position_embeddings": 16, "deepstack_visual_indexes": [0, 1]},
        image_token_id=IMAGE,
        video_token_id=VIDEO,
    ),
}


def small(kind):
    return seeded(transformers.AutoModelForImageTextToText, CONFIGS[kind]())


class Prompt:
    """Its parts are tokens, or the rows and columns of an image's tokens."""

    def __init__(self, *parts):
        self.tokens, grids = [], []
        for part in parts:
            is_image = isinstance(part, tuple)
            self.tokens += [START, *[IMAGE] * (part[0] * part[1]), END] if is_image else [part]
            grids += [[1, 2 * part[0], 2 * part[1]]] if is_image else []
        self.inputs = {}
        if grids:
            pixels = torch.randn(sum(h * w for _, h, w in grids), 24)
            self.inputs = {"pixel_values": pixels, "image_grid_thw": torch.tensor(grids)}


def images_of(*prompts):
    given = [each.inputs for each in prompts if each.inputs]
    return {name: torch.cat([each[name] for each in given]) for name in (given or [{}])[0]}


def as_processed(tokens, images):
    tokens = torch.as_tensor(tokens)
    types = {"mm_token_type_ids": (tokens == IMAGE).long()}
    return {"input_ids": tokens, "attention_mask": (tokens > 0).long()} | types | images


@torch.no_grad()
def logprobs_after(module, tokens, images):
    return module(**as_processed([tokens], images), use_cache=False).logits[0, -1].log_softmax(0)


def check_answer(module, answer, text, images):
    """Each step must give what the whole text so far does."""
    for at, token in enumerate(answer):
        found = torch.tensor([token.top_logprobs[word] for word in range(WORDS)])
        wanted = logprobs_after(module, [*text, *answer[:at]], images)
        torch.testing.assert_close(found, wanted, rtol=0, atol=2e-4)


OPTIONS = {"max_new_tokens": 3, "logprobs": WORDS, "banned_tokens": [0, IMAGE]}


@pytest.fixture(scope="module", params=CONFIGS)
def compiled(request):
    module = small(request.param)
    return module, compile_generator(module)


def test_one_compile_serves_images_of_every_size(compiled):
    module, model = compiled
    prompts = [Prompt(5, (3, 5), 7, (1, 1), 9), Prompt(8, 3), Prompt((7, 1), 6), Prompt((2, 2))]
    for prompt, size in zip(prompts, (4, 1, 100, 3), strict=True):
        options = OPTIONS | {"inputs": prompt.inputs, "prefill_chunk_size": size}
        answer = tenon.generate(model, prompt.tokens, **options)
        check_answer(module, answer, prompt.tokens, prompt.inputs)
    texts = [each.tokens for each in prompts]
    answers = tenon.generate(model, texts, inputs=images_of(*prompts), **OPTIONS)
    batch = tenon.Batch(model, **OPTIONS)
    added = [batch.add(each.tokens, inputs=each.inputs) for each in prompts]
    while batch:
        batch.step()
    for prompt, answer, row in zip(prompts, answers, added, strict=True):
        check_answer(module, answer, prompt.tokens, prompt.inputs)
        check_answer(module, row.tokens, prompt.tokens, prompt.inputs)


def test_a_session_remembers_how_its_images_moved_the_positions(compiled):
    module, model = compiled
    first, second = Prompt(5, (3, 4), 7), Prompt((2, 5), 9)
    session, other = model.session(), model.session()
    for turn in (first, second):
        tenon.generate(session, turn.tokens, inputs=turn.inputs, max_new_tokens=0)
    other.set_state(session.get_state())
    text = [*first.tokens, *second.tokens, 4]
    check_answer(module, tenon.generate(other, [4], **OPTIONS), text, images_of(first, second))
    session.truncate(len(first.tokens))
    check_answer(module, tenon.generate(session, [4], **OPTIONS), [*first.tokens, 4], first.inputs)


def test_rows_of_a_session_have_positions_of_their_own(compiled):
    module, model = compiled
    prompts, session = [Prompt(5, (3, 4), 7), Prompt((2, 2))], model.session()
    texts = [each.tokens for each in prompts]
    tenon.generate(session, texts, inputs=images_of(*prompts), max_new_tokens=0)
    turns = [[4], [6, 8, 9]]
    answers = tenon.generate(session, turns, **OPTIONS)
    for prompt, turn, answer in zip(prompts, turns, answers, strict=True):
        check_answer(module, answer, prompt.tokens + turn, prompt.inputs)


@pytest.mark.parametrize(
    ("grids", "message"),
    [
        (None, "pixel_values needs image_grid_thw"),
        ([[1, 4, 2]], "describes 8 patches, but there are 16"),
        ([[1, 1, 16]], "multiples of 2"),
        ([1, 4, 4], "a row of frames, height and width"),
        ([[2, 2, 4]], "videos are not taken"),
        (torch.tensor([[1.0, 4.0, 4.0]]), "must hold integers"),
    ],
)
def test_grids_that_do_not_fit_are_refused(compiled, grids, message):
    prompt = Prompt((2, 2))
    inputs = {"pixel_values": prompt.inputs["pixel_values"]}
    inputs |= {} if grids is None else {"image_grid_thw": grids}
    with pytest.raises(tenon.InputError, match=message):
        tenon.generate(compiled[1], prompt.tokens, inputs=inputs)


def test_grids_without_pixels_are_refused(compiled):
    with pytest.raises(tenon.InputError, match="image_grid_thw needs pixel_values"):
        tenon.generate(compiled[1], Prompt((2, 2)).tokens, inputs={"image_grid_thw": [[1, 4, 4]]})


@torch.no_grad()
def test_features_that_change_after_the_tower_are_refused():
    module = small("windows")
    usual = module.get_image_features

    def doubled(**inputs):
        return [2 * each for each in usual(**inputs).pooler_output]

    module.get_image_features = doubled
    with pytest.raises(tenon.CompileError, match="more layers than its vision tower"):
        media_of(module, token_types_of(module), False).export_encoder(module)


@pytest.fixture(scope="module", params=CONFIGS)
def installed(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    (module := small(request.param)).save_pretrained(folder / "model")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TENON_CACHE_DIR", str(folder / "cache"))
        yield module, tenon.from_pretrained(folder / "model")


@torch.no_grad()
def test_in_the_place_of_the_original(installed):
    module, model = installed
    long, short = Prompt(5, (3, 5), 7, (1, 2), 9), Prompt((2, 3), 6)
    padding = [0] * (len(long.tokens) - len(short.tokens))
    inputs = as_processed([long.tokens, padding + short.tokens], images_of(long, short))
    options = {"max_new_tokens": 4, "return_dict_in_generate": True, "output_logits": True}
    for more in ({}, {"num_beams": 2}):
        found, wanted = (each.generate(**inputs, **options, **more) for each in (model, module))
        torch.testing.assert_close(found.logits, wanted.logits, rtol=0, atol=2e-4)

    def prompt_and_step(each):
        first = each(**as_processed([long.tokens], long.inputs), use_cache=True)
        return first.logits, each(torch.tensor([[4]]), cache=first.cache).logits

    torch.testing.assert_close(prompt_and_step(model), prompt_and_step(module), rtol=0, atol=2e-4)
    video = torch.randn(2 * 6 * 10, 24), torch.tensor([[2, 6, 10]])
    found, wanted = (each.model.visual(*video) for each in (model, module))
    assert type(found) is type(wanted)
    torch.testing.assert_close(dict(found), dict(wanted), rtol=1e-4, atol=2e-4)
    with pytest.raises(tenon.InputError, match="got no images"):
        model.model.visual(video[0][:0], video[1][:0])


@torch.no_grad()
def test_images_and_videos_may_come_with_labels(installed):
    for image, (frames, rows, columns) in (((3, 5), (2, 1, 2)), ((2, 2), (3, 2, 2))):
        prompt = Prompt(5, image, 7, *[START, *[VIDEO] * (rows * columns), END] * frames)
        if installed[0].config.model_type == "qwen2_5_vl":
            # Here nothing stands between the frames.
            prompt = Prompt(5, image, 7, START, *[VIDEO] * (frames * rows * columns), END)
        inputs = as_processed([prompt.tokens], prompt.inputs)
        inputs["mm_token_type_ids"] += 2 * (inputs["input_ids"] == VIDEO)
        inputs["pixel_values_videos"] = torch.randn(frames * rows * columns * 4, 24)
        inputs["video_grid_thw"] = torch.tensor([[frames, 2 * rows, 2 * columns]])
        wanted, found = (each(**inputs, labels=inputs["input_ids"]) for each in installed)
        torch.testing.assert_close(found[:2], wanted[:2], rtol=0, atol=2e-4)


@torch.no_grad()
def test_a_token_at_a_negative_position_is_no_feature(installed):
    """transformers gives such positions to a text that follows another's image."""
    for prompt, first in ((Prompt(3, 4, 5, 6), -2), (Prompt(3, 4, 5, 6, (2, 2)), -9)):
        inputs = as_processed([prompt.tokens], prompt.inputs)
        inputs["position_ids"] = torch.arange(len(prompt.tokens)).expand(3, 1, -1) + first
        wanted, found = (each(**inputs).logits for each in installed)
        torch.testing.assert_close(found, wanted, rtol=0, atol=2e-4)
