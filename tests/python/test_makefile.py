import re
import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[2]


def make(*arguments):
    return subprocess.check_output(["make", "--silent", *arguments], cwd=ROOT, text=True)


def test_help_describes_every_target_once():
    database = make("--dry-run", "--print-data-base", "help")
    phony = re.search(r"^\.PHONY: (.*)", database, re.MULTILINE)[1].split()
    described = re.findall(r"^  (\S+) +\S", make("help"), re.MULTILINE)
    assert sorted(described) == sorted(phony)
