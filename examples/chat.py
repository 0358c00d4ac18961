"""Chats with a language model. The session keeps the conversation, so no turn is computed twice."""

import argparse
import contextlib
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


def end_tokens_of(name: str, tokenizer: Any) -> set[int]:
    ends = [tokenizer.eos_token_id]
    # Not every model has a generation config.
    with contextlib.suppress(OSError):
        more = transformers.GenerationConfig.from_pretrained(name).eos_token_id
        ends += more if isinstance(more, list) else [more]
    return {token for token in ends if token is not None}


class Chat:
    def __init__(self, model: tenon.Model, tokenizer: Any, options: argparse.Namespace) -> None:
        self._session = model.session()
        self._tokenizer = tokenizer
        self._options = options
        self._ends = end_tokens_of(options.model, tokenizer)
        config = transformers.AutoConfig.from_pretrained(options.model)
        self._context = getattr(config, "max_position_embeddings", None) or sys.maxsize
        self._messages: list[dict[str, str]] = []
        self._seen: list[int] = []

    def _prompt_for(self, question: str) -> list[int] | None:
        """Forgets the oldest turns until the context has room for an answer."""
        room = min(self._options.tokens, self._context // 2)
        messages = [*self._messages, {"role": "user", "content": question}]
        for first in range(0, len(messages), 2):
            prompt: list[int] = self._tokenizer.apply_chat_template(
                messages[first:], add_generation_prompt=True, return_dict=False
            )
            if len(prompt) + room <= self._context:
                if first:
                    print("(the context is full, so the oldest turns go)", file=sys.stderr)
                self._messages = messages[first:]
                return prompt
        return None

    def answer(self, question: str) -> None:
        prompt = self._prompt_for(question)
        if prompt is None:
            print(f"(that is too long for a context of {self._context} tokens)", file=sys.stderr)
            return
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
            max_new_tokens=min(self._options.tokens, self._context - len(prompt)),
            temperature=self._options.temperature,
            top_p=0.9,
            seed=self._options.seed,
            end_tokens=self._ends,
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
    except KeyboardInterrupt:
        print()
        sys.exit(130)
