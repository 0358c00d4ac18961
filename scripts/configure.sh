#!/usr/bin/env bash
# Finds or installs the toolchain, makes .venv, and configures build/.
#
# TENON_TOOLCHAIN is the prefix of an MLIR 22 to use, or "conda" for conda-forge's.
set -euo pipefail
cd "$(dirname "$0")/.."

debian_prefix=/usr/lib/llvm-22
debian_llvm=(libmlir-22-dev mlir-22-tools llvm-22-dev llvm-22-tools clang-22 lld-22 liblld-22-dev
  clang-tidy-22 clang-format-22)
debian_others=(g++ cmake pkg-config ninja-build ccache libzstd-dev zlib1g-dev libprotozero-dev libxxhash-dev
  libgtest-dev libgmock-dev python3-dev python3-venv)
conda_prefix=${XDG_CACHE_HOME:-$HOME/.cache}/tenon/toolchain
conda_packages=(mlir=22 llvmdev=22 llvm-tools=22 clangxx=22 clang-tools=22 lld=22 lit cmake ninja
  ccache zstd zlib libxml2-devel xxhash gtest gmock python=3.12)

has() { command -v "$1" >/dev/null; }

has_mlir() {
  [ -f "$1/lib/cmake/mlir/MLIRConfig.cmake" ] && [[ $("$1/bin/llvm-config" --version) == 22.* ]]
}

find_mlir() {
  local prefix
  for prefix in "$debian_prefix" "$(llvm-config-22 --prefix 2>/dev/null)" \
    "$(llvm-config --prefix 2>/dev/null)" "$conda_prefix"; do
    if has_mlir "$prefix"; then
      echo "$prefix"
      return
    fi
  done
}

install_debian() { scripts/install-debian-packages.sh "$@"; }

install_conda() {
  has_mlir "$conda_prefix" && return
  local conda
  conda=$(command -v micromamba || command -v conda) || return 1
  echo "Installing conda-forge's MLIR 22 in $conda_prefix"
  local options=(--yes --prefix "$conda_prefix" --override-channels --channel conda-forge)
  "$conda" create "${options[@]}" "${conda_packages[@]}" || return 1
  # protozero is only headers, so the system's serve as well, and not every mirror has it.
  if [ -d /usr/include/protozero ]; then
    ln -s /usr/include/protozero "$conda_prefix/include/"
  else
    "$conda" install "${options[@]}" protozero
  fi
}

explain() {
  cat >&2 <<END
Tenon needs MLIR 22 with LLVM, lld and clang of the same version, and could not install them.
Either put micromamba or conda on PATH, or install the following and set TENON_TOOLCHAIN to
MLIR's prefix:
  MLIR, LLVM, lld and clang 22 with their headers; CMake 3.25; Ninja; protozero; xxHash;
  GoogleTest; Python 3.10 with its headers and venv.
END
  exit 1
}

prefix=${TENON_TOOLCHAIN:-$(find_mlir)}
case $prefix in
"")
  if install_debian "${debian_llvm[@]}" "${debian_others[@]}"; then
    prefix=$debian_prefix
  else
    install_conda || explain
    prefix=$conda_prefix
  fi
  ;;
conda | "$conda_prefix")
  install_conda || explain
  prefix=$conda_prefix
  ;;
"$debian_prefix") install_debian "${debian_llvm[@]}" "${debian_others[@]}" || explain ;;
*)
  has_mlir "$prefix" || {
    echo "TENON_TOOLCHAIN: there is no MLIR 22 in $prefix" >&2
    exit 1
  }
  # Where this is not possible, CMake names whatever is missing.
  install_debian "${debian_others[@]}" || true
  ;;
esac

options=()
if [ "$prefix" != "$debian_prefix" ]; then
  export PATH=$prefix/bin:$PATH
  options=(-D CMAKE_PREFIX_PATH="$prefix" -D CMAKE_C_COMPILER="$(command -v clang)"
    -D CMAKE_CXX_COMPILER="$(command -v clang++)")
fi

[ -x .venv/bin/python ] || python3 -m venv .venv
scripts/install-python-packages.sh build
cmake --preset default --log-level=WARNING "${options[@]}" -D TENON_BUILD_PYTHON=ON \
  -D Python_EXECUTABLE="$PWD/.venv/bin/python"
