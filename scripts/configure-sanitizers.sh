#!/usr/bin/env bash
# Configures build/address (ASan, UBSan and libFuzzer's counters) and build/thread (TSan) with the
# toolchain of build/.
set -euo pipefail
cd "$(dirname "$0")/.."

setting() { sed -n "s/^$1:[A-Z]*=//p" build/CMakeCache.txt; }
compiler=$(setting CMAKE_CXX_COMPILER)

if ! "$compiler" -fsanitize=address,fuzzer -x c++ -o /dev/null - 2>/dev/null \
  <<<'extern "C" int LLVMFuzzerTestOneInput() { return 0; }'; then
  scripts/install-debian-packages.sh libclang-rt-22-dev || {
    echo "The sanitizers need clang's runtimes: libclang-rt-22-dev, or conda-forge's compiler-rt" >&2
    exit 1
  }
fi

configure() {
  "$(setting CMAKE_COMMAND)" --preset default --log-level=WARNING -B "build/$1" \
    -D CMAKE_PREFIX_PATH="$(setting CMAKE_PREFIX_PATH)" \
    -D CMAKE_MAKE_PROGRAM="$(setting CMAKE_MAKE_PROGRAM)" \
    -D CMAKE_C_COMPILER="$(setting CMAKE_C_COMPILER)" -D CMAKE_CXX_COMPILER="$compiler" \
    -D CMAKE_CXX_FLAGS_RELEASE="-O1 -fno-omit-frame-pointer -fno-sanitize-recover=all $2"
}

configure address -fsanitize=address,undefined,fuzzer-no-link
configure thread -fsanitize=thread
