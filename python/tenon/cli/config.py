"""print where the C library lies, for CMake and pkg-config"""

import argparse
from pathlib import Path

import tenon

FOLDERS = {
    "--prefix": ("", "for CMAKE_PREFIX_PATH"),
    "--include-dir": ("include", "with tenon.h and tenon.hpp"),
    "--library-dir": ("lib", "with libtenon.a and libtenon.so"),
    "--pkgconfig-dir": ("lib/pkgconfig", "for PKG_CONFIG_PATH"),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    choice = parser.add_mutually_exclusive_group(required=True)
    for flag, (folder, use) in FOLDERS.items():
        choice.add_argument(
            flag, dest="folder", action="store_const", const=folder, help=f"the folder {use}"
        )


def execute(arguments: argparse.Namespace) -> None:
    print(Path(tenon.__file__).parent / arguments.folder)
