#!/usr/bin/env bash
# Installs this checkout, editable, with one of the extras of pyproject.toml, in the versions of
# constraints.txt. It goes into .venv, or into the environment that is named after the extra.
set -euo pipefail
cd "$(dirname "$0")/.."

python=${2:-.venv}/bin/python
export {PIP,UV}_{,BUILD_}CONSTRAINT=constraints.txt
[ -x .venv/bin/uv ] || .venv/bin/python -m pip install --quiet uv
# uv is much faster, but does not read pip's settings, which some networks need.
.venv/bin/uv pip install --quiet --python "$python" --editable ".[$1]" ||
  "$python" -m pip install --quiet --editable ".[$1]"
