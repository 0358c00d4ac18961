#!/usr/bin/env bash
# Builds the runtime with GCC for both architectures, and against each what tests/emulated runs.
set -euo pipefail
cd "$(dirname "$0")/.."

scripts/install-debian-packages.sh qemu-user g++-aarch64-linux-gnu
for architecture in aarch64 x86_64; do
  folder=$PWD/build-emulated/$architecture
  options=(-G Ninja --log-level=WARNING -D CMAKE_BUILD_TYPE=Release)
  if [ $architecture = aarch64 ]; then
    options+=(--toolchain "$PWD/packaging/aarch64-linux-gnu.cmake")
  else
    options+=(-D CMAKE_CXX_COMPILER=g++)
  fi
  cmake -S . -B "$folder/runtime" "${options[@]}" -D TENON_BUILD_COMPILER=OFF
  cmake --build "$folder/runtime"
  cmake --install "$folder/runtime" --prefix "$folder/prefix" >/dev/null
  cmake -S tests/emulated -B "$folder/serve" "${options[@]}" -D CMAKE_PREFIX_PATH="$folder/prefix"
  cmake --build "$folder/serve"
done
