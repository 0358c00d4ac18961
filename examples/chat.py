"""Chats with a language model, through a pipeline of transformers."""

import argparse
import contextlib
import itertools

import transformers

import tenon

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("model", nargs="?", default="HuggingFaceTB/SmolLM2-135M-Instruct")
parser.add_argument("--say", action="append", metavar="TEXT", help="in place of the keyboard")
parser.add_argument("--tokens", type=int, default=256, help="the most in one answer")
parser.add_argument("--temperature", type=float, default=0.2, help="0 is greedy")
parser.add_argument("--seed", type=int)
parser.add_argument("--quantize-weights", choices=["int8", "int4"])
options = parser.parse_args()

model = tenon.from_pretrained(options.model, quantize_weights=options.quantize_weights)
chat = transformers.pipeline("text-generation", model, tokenizer=options.model)
streamer = transformers.TextStreamer(chat.tokenizer, skip_prompt=True, skip_special_tokens=True)
sampling = {"temperature": options.temperature} if options.temperature else {"do_sample": False}
if options.seed is not None:
    transformers.set_seed(options.seed)

messages: list[dict[str, str]] = []
with contextlib.suppress(EOFError, KeyboardInterrupt):
    for question in options.say or map(input, itertools.repeat("> ")):
        messages.append({"role": "user", "content": question})
        [answer] = chat(messages, max_new_tokens=options.tokens, streamer=streamer, **sampling)
        messages = answer["generated_text"]
