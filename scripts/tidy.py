"""Runs clang-tidy on every file of a finished build, and remembers the files that pass.

A result is keyed by the content of all that the file includes from the project, so it serves any
checkout.
"""

import argparse
import functools
import hashlib
import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / "build"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tenon" / "tidy"


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def project_files_by_object() -> dict[str, list[Path]]:
    """The project's files that went into each object, as the compiler told Ninja."""
    settings = (BUILD / "CMakeCache.txt").read_text()
    ninja = re.findall(r"^CMAKE_MAKE_PROGRAM:\w+=(.*)", settings, re.MULTILINE)[0]
    files = {}
    for record in output_of(ninja, "-C", BUILD, "-t", "deps").split("\n\n"):
        heading, *lines = record.split("\n")
        # Most lines name system headers, and making a path of each would take seconds.
        names = [line.strip() for line in lines if line[:5] != "    /" or str(ROOT) in line]
        paths = {(BUILD / name).resolve() for name in names if name and not name.endswith(".pch")}
        files[heading.partition(": #deps")[0]] = sorted(paths)
    return files


@functools.cache
def digest_of(path: Path) -> bytes:
    return hashlib.sha256(path.read_bytes()).digest()


def key_of(settings: str, command: str, files: list[Path]) -> str:
    digest = hashlib.sha256((settings + command.replace(str(ROOT), "")).encode())
    for path in files:
        digest.update(digest_of(path))
    return digest.hexdigest()


def is_ours(source: Path) -> bool:
    return source.is_relative_to(ROOT) and source.relative_to(ROOT).parts[0] not in (
        "build",
        ".venv",
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clang-tidy", default="clang-tidy-22")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("folders", nargs="*", type=Path, default=[ROOT])
    arguments = parser.parse_args()

    version = output_of(arguments.clang_tidy, "--version").split("\n")[0]
    settings = version + (ROOT / ".clang-tidy").read_text()
    files_by_object = project_files_by_object()
    CACHE.mkdir(parents=True, exist_ok=True)

    def passes(entry: dict[str, str]) -> bool:
        files = files_by_object.get(re.findall(r" -o (\S+)", entry["command"])[0])
        mark = CACHE / key_of(settings, entry["command"], files) if files else None
        if mark and mark.exists():
            return True
        command = [arguments.clang_tidy, "--quiet", "-p", BUILD, entry["file"]]
        result = subprocess.run(command, capture_output=True, text=True)
        if result.returncode != 0:
            print(result.stdout + result.stderr, flush=True)
        elif mark:
            mark.touch()
        return result.returncode == 0

    entries = [
        entry
        for entry in json.loads((BUILD / "compile_commands.json").read_text())
        if is_ours(source := Path(entry["file"]))
        and any(source.is_relative_to(folder.resolve()) for folder in arguments.folders)
    ]
    with ThreadPoolExecutor(arguments.jobs) as pool:
        results = list(pool.map(passes, entries))
    print(f"clang-tidy: {sum(results)} of {len(results)} files pass")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
