#!/usr/bin/env bash
# Installs this checkout into .venv, editable, with one of the extras of pyproject.toml.
set -euo pipefail
cd "$(dirname "$0")/.."

[ -x .venv/bin/uv ] || .venv/bin/python -m pip install --quiet uv
# uv is much faster, but does not read pip's settings, which some networks need.
.venv/bin/uv pip install --quiet --python .venv/bin/python --editable ".[$1]" ||
  .venv/bin/python -m pip install --quiet --editable ".[$1]"
