"""Chats with a language model. The session keeps the conversation, so no turn is computed twice."""

import argparse
import sys
import time
from collections.abc import Iterator
from typing import Any

import pretrained
import transformers

import tenon


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--say", action="append", metavar="TEXT", help="in place of the keyboard")
    parser.add_argument("--tokens", type=int, default=256, help="the most in one answer")
    parser.add_argument("--temperature", type=float, default=0.2, help="0 is greedy")
    parser.add_argument("--seed", type=int)
    parser.add_argument("--quantize-weights", choices=["int8", "int4"])
    return parser.parse_args()


def typed_lines() -> Iterator[str]:
    try:
        while True:
            if line := input("> ").strip():
                yield line
    except (EOFError, KeyboardInterrupt):
        print()


class Chat:
    def __init__(self, model: tenon.Model, tokenizer: Any, options: argparse.Namespace) -> None:
        self._session = model.session()
        self._tokenizer = tokenizer
        self._options = options
        self._messages: list[dict[str, str]] = []
        self._seen: list[int] = []

    def answer(self, question: str) -> None:
        self._messages.append({"role": "user", "content": question})
        prompt = self._tokenizer.apply_chat_template(
            self._messages, add_generation_prompt=True, return_dict=False
        )
        # The template may spell an earlier answer with other tokens than the model chose.
        kept = 0
        while (
            kept < min(self._session.length, len(prompt) - 1) and prompt[kept] == self._seen[kept]
        ):
            kept += 1
        self._session.truncate(kept)

        tokens: list[int] = []
        shown = ""
        start = time.perf_counter()
        for token in tenon.generate(
            self._session,
            prompt[kept:],
            max_new_tokens=self._options.tokens,
            temperature=self._options.temperature,
            top_p=0.9,
            seed=self._options.seed,
            end_tokens=self._tokenizer.eos_token_id,
            stream=True,
        ):
            tokens.append(token)
            # A character may take several tokens.
            text = self._tokenizer.decode(tokens, skip_special_tokens=True).rstrip("\ufffd")
            print(text[len(shown) :], end="", flush=True)
            shown = text
        print(flush=True)
        print(f"({len(tokens) / (time.perf_counter() - start):.0f} tokens/s)", file=sys.stderr)
        self._seen = prompt + tokens
        self._messages.append({"role": "assistant", "content": shown})


def main() -> None:
    options = parse_options()
    tokenizer = transformers.AutoTokenizer.from_pretrained(options.model)
    if not tokenizer.chat_template:
        sys.exit(f"{options.model} has no chat template; name an instruction-tuned model")
    model = pretrained.load(options.model, "AutoModelForCausalLM", options.quantize_weights)
    chat = Chat(model, tokenizer, options)
    for question in options.say or typed_lines():
        chat.answer(question)


if __name__ == "__main__":
    try:
        main()
    except (tenon.Error, OSError) as error:
        sys.exit(f"error: {error}")
