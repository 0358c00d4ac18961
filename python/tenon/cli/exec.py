"""run a Python program with Tenon in place of ONNX Runtime"""

import argparse
import json
from pathlib import Path

from tenon.cli.launch import KINDS, launch
from tenon.cli.option_arguments import add_options
from tenon.compiler.options import CodegenOptions, flags_for, options_in


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [OPTIONS] {SCRIPT | -m MODULE | -c CODE} [ARGS ...]"
    # Otherwise argparse would find some of the program's own options ambiguous.
    parser.allow_abbrev = False
    kinds = parser.add_mutually_exclusive_group()
    for flag, text in KINDS.items():
        kinds.add_argument(flag, dest="kind", action="store_const", const=flag, help=text)
    parser.add_argument(
        "--fallback", action="store_true", help="leave models that Tenon refuses to ONNX Runtime"
    )
    parser.add_argument(
        "--cache-bytes", action="store_true", help="cache models that are given as bytes too"
    )
    add_options(parser, "compiler options", CodegenOptions)
    parser.add_argument("program", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)


def execute(arguments: argparse.Namespace) -> None:
    program = arguments.program[1:] if arguments.program[:1] == ["--"] else arguments.program
    given = vars(arguments)
    flags_for(given, CodegenOptions)
    # The program's workers may have other working directories.
    given["custom_ops"] = [str(Path(each).absolute()) for each in arguments.custom_ops]
    names = "fallback", "cache_bytes", *options_in(CodegenOptions)
    settings = {name: given[name] for name in names if given[name]}
    launch(arguments.kind, program, json.dumps(settings))
