# Each target is enough on a fresh machine. `make help` prints the lines that start with `##`.

.DEFAULT_GOAL := setup
.PRECIOUS: .venv/installed-%
.NOTPARALLEL:

JOBS ?= $(shell nproc)
PYTHON := .venv/bin/python
# The environment of the examples. Another one gets only their packages, and shares the build.
VENV := .venv
# The programs of the MLIR installation that build/ was configured with.
LLVM_BIN = $(shell sed -n 's/^CMAKE_PREFIX_PATH:[A-Z]*=//p' build/CMakeCache.txt)/bin
NINJA = $(shell sed -n 's/^CMAKE_MAKE_PROGRAM:[A-Z]*=//p' build/CMakeCache.txt) -C build -j $(JOBS)
SOURCES = $(shell find src runtime tools python/native tests examples -name '*.[ch]pp' -o -name '*.[ch]' 2>/dev/null)

# The reference engines report usage unless told not to.
export ORT_DISABLE_TELEMETRY := 1
export CI := true

## Build
.PHONY: setup wheel help

## setup: Install what is missing, and build .venv/bin/tenon (the default)
setup: build/configured
	$(NINJA)

## wheel: Write the compiler's and the runtime's wheels to dist/
# auditwheel tags each wheel with the oldest C library that it runs with.
wheel: build/configured .venv/installed-wheel
	rm -rf dist
	for project in . packaging/runtime; do CMAKE_BUILD_PARALLEL_LEVEL=$(JOBS) \
	  $(PYTHON) -m build --wheel --no-isolation --outdir dist/untagged $$project || exit; done
	PATH="$$PWD/.venv/bin:$$PATH" auditwheel repair --wheel-dir dist dist/untagged/*.whl
	rm -r dist/untagged

## help: List the targets
help:
	@awk '/^## [a-z-]+: / { printf "  %-21s %s\n", substr($$2, 1, length($$2) - 1), substr($$0, length($$2) + 5) } \
	  /^## [A-Z]/ { print (groups++ ? "\n" : "") substr($$0, 4) }' $(MAKEFILE_LIST)
	@printf '\n%s\n' "ARGS='...' goes to the target's script. JOBS=N limits a build's processes."

## Run the examples
.PHONY: demo chat transcribe

## demo: Embed sentences with all-MiniLM-L6-v2
demo: setup $(VENV)/installed-demo
	$(VENV)/bin/python examples/embed_sentences.py $(ARGS)

## chat: Chat with a language model
## transcribe: Transcribe speech with Whisper
chat transcribe: setup $(VENV)/installed-examples
	$(VENV)/bin/python examples/$@.py $(ARGS)

## Develop
.PHONY: test lint format docs constraints

## test: Run the C++ unit tests, the lit tests and the Python tests
test: setup .venv/installed-test
	$(NINJA) check-unit
	$(NINJA) check-lit
	$(PYTHON) -m pytest

## lint: Check formatting, layers, types and docs/dialect.md, and run clang-tidy
lint: setup .venv/installed-lint
	@$(LLVM_BIN)/clang-format --dry-run --Werror $(SOURCES)
	$(PYTHON) scripts/check_layers.py
	$(PYTHON) scripts/dialect_reference.py --llvm-bin $(LLVM_BIN) --check
	$(PYTHON) -m ruff format --check
	$(PYTHON) -m ruff check
	$(PYTHON) -m mypy
	$(NINJA) test-programs
	$(PYTHON) scripts/tidy.py --clang-tidy $(LLVM_BIN)/clang-tidy --jobs $(JOBS)

## format: Format the C++ and Python code
format: build/configured .venv/installed-lint
	@$(LLVM_BIN)/clang-format -i $(SOURCES)
	$(PYTHON) -m ruff check --quiet --fix-only
	$(PYTHON) -m ruff format

## docs: Write docs/dialect.md from the ops' definitions
docs: build/configured
	$(PYTHON) scripts/dialect_reference.py --llvm-bin $(LLVM_BIN)

## constraints: Move the pinned Python packages to their newest versions
constraints: build/configured
	.venv/bin/uv pip compile pyproject.toml --all-extras --universal --python-version 3.10 --quiet \
	  --no-annotate --custom-compile-command 'make constraints' --output-file constraints.txt \
	  $(or $(ARGS),--upgrade)

## Measure speed
.PHONY: bench bench-neighbours throughput scaling

## bench: Time Tenon beside ONNX Runtime and OpenVINO
bench: setup .venv/installed-bench
	$(PYTHON) -m benchmarks $(ARGS)

## bench-neighbours: Time eight libraries with and without tenon exec
bench-neighbours: setup build/neighbours/prepared
	$(PYTHON) tests/python/neighbours_timing.py $(ARGS)

## throughput: Check throughput with more threads than cores (needs an idle machine)
throughput: setup
	$(NINJA) check-throughput

## scaling: Check compile time and memory on very large models
scaling: setup .venv/installed-test
	$(PYTHON) tests/python/scaling.py $(ARGS)

## Compare ops with a reference
.PHONY: conformance conformance-onnx conformance-pytorch conformance-linalg conformance-stablehlo
.PHONY: conformance-tosa sweep-pytorch fuzz-onnx

## conformance: Run conformance-onnx and conformance-pytorch
conformance: conformance-onnx conformance-pytorch

## conformance-onnx: Run ONNX's node tests, and write the table of ONNX ops
## conformance-pytorch: Run PyTorch's op_db, and write the table of PyTorch ops
## conformance-linalg: Run each node test's linalg export through upstream MLIR
## conformance-stablehlo: Run each node test's StableHLO export in XLA, or else in IREE
## conformance-tosa: Validate each node test's TOSA export, and run it through upstream MLIR
conformance-onnx conformance-pytorch conformance-linalg conformance-stablehlo conformance-tosa: \
		conformance-%: setup .venv/installed-test
	$(PYTHON) tests/python/$*_conformance.py $(ARGS)

## sweep-pytorch: Compare every op_db sample with PyTorch, in seven dtypes
sweep-pytorch: setup .venv/installed-test
	$(PYTHON) tests/python/pytorch_sweep.py $(ARGS)

## fuzz-onnx: Compare random nodes with ONNX Runtime and onnx.reference
fuzz-onnx: setup .venv/installed-test
	$(PYTHON) tests/python/onnx_fuzz.py $(ARGS)

## Compare whole models with a reference
.PHONY: accuracy published pytorch-models models architectures generators linalg-iree
.PHONY: beside-torch-mlir

## accuracy: Compare five well-known models with ONNX Runtime, at five shapes
accuracy: setup .venv/installed-bench
	$(PYTHON) -m benchmarks.accuracy $(ARGS)

## published: Compare published speech and quantised models with ONNX Runtime
published: setup .venv/installed-test
	$(PYTHON) tests/python/onnx_published.py $(ARGS)

## pytorch-models: Compare GPT-2, Qwen2-0.5B and DeiT-S with PyTorch
pytorch-models: setup .venv/installed-test
	TENON_TEST_SIZES=published $(PYTHON) -m pytest tests/python/pytorch/test_models.py $(ARGS)

PUBLISHED_MODELS := timm/resnet50.a1_in1k facebook/dinov2-small openai/whisper-tiny \
  facebook/detr-resnet-50 google-t5/t5-small distilbert/distilbert-base-cased-distilled-squad \
  google/vit-base-patch16-224 facebook/wav2vec2-base-960h openai-community/gpt2 \
  HuggingFaceTB/SmolLM2-135M-Instruct

## models: Run the suite by every route, and write docs/models.md
# The page is written even if a model fails.
models: setup .venv/installed-suite
	$(PYTHON) -m tenon suite '*' $(PUBLISHED_MODELS) --route all --until compare \
	  --json build/models.json $(ARGS); status=$$?; \
	  $(PYTHON) scripts/models_page.py build/models.json && exit $$status

## architectures: Run every architecture of transformers and timm, and add them to docs/models.md
# It resumes from the report: delete that to start again, or pass ARGS=--retry.
architectures: setup .venv/installed-suite
	$(PYTHON) -m tenon suite 'transformers/*' 'timm/*' --route export --until compare --threads 1 \
	  --timeout 300 --json build/architectures.json --resume $(ARGS); status=$$?; \
	  $(PYTHON) scripts/models_page.py build/architectures.json && exit $$status

## generators: Compare greedy tokens with transformers', for each of its causal model types
# It resumes from build/generators.json: delete that to start again, or pass ARGS=--retry.
generators: setup .venv/installed-test
	$(PYTHON) tests/python/generator_sweep.py --jobs $(JOBS) $(ARGS)

## linalg-iree: Give IREE the suite's families for four targets, with and without Tenon's export
# It resumes from build/linalg-iree.json. After a change, pass ARGS=--again.
linalg-iree: setup .venv/installed-test
	scripts/install-debian-packages.sh libvulkan1 mesa-vulkan-drivers
	TENON_TEST_VULKAN=1 $(PYTHON) -m pytest tests/python/linalg/test_iree.py
	$(PYTHON) tests/python/linalg_iree.py --jobs $(JOBS) $(ARGS)

## beside-torch-mlir: Count the PyTorch families that each export gets right, and torch-mlir's
# It resumes from build/torch-mlir.json. After a change, pass ARGS="--again --column 'tenon *'".
beside-torch-mlir: setup .venv/installed-test
	$(PYTHON) tests/python/torch_mlir_sweep.py --jobs $(JOBS) $(ARGS)

## Check other environments
.PHONY: check-wheel check-emulated neighbours

## check-wheel: Install the wheels without LLVM, and run a model from Python and C
check-wheel: wheel setup .venv/installed-test
	$(PYTHON) -m pytest tests/wheels $(ARGS)

## check-emulated: Run tests in emulation: AArch64, older x86-64 CPUs and AMX
check-emulated: setup .venv/installed-test
	CMAKE_BUILD_PARALLEL_LEVEL=$(JOBS) scripts/build-emulated.sh
	$(PYTHON) -m pytest tests/emulated
	TENON_TEST_EMULATE=aarch64 $(PYTHON) -m pytest tests/python/cpu -k aarch64
	for target in neoverse-n1 neoverse-v1 amx; do TENON_TEST_EMULATE=$$target $(PYTHON) -m pytest \
	  $(patsubst %,tests/python/cpu/test_%.py,bytes quantized_layers int16) || exit; done

## neighbours: Run eight libraries through tenon exec, and Tenon beside PyTorch, IREE and Ray
neighbours: setup .venv/installed-test .venv/installed-neighbours build/neighbours/prepared
	$(PYTHON) -m pytest tests/python/neighbours $(ARGS)

## Look for crashes and races
.PHONY: stress sanitize fuzz

FUZZERS := onnx torch-text artifact
FUZZ_SECONDS ?= 600
GRAPHS ?= 5000
# LLVM's libraries are not instrumented, and would trip over what its headers poison.
sanitize fuzz: export ASAN_OPTIONS := allow_user_poisoning=0:detect_container_overflow=0:allocator_may_return_null=1
sanitize: export TSAN_OPTIONS := halt_on_error=1:allocator_may_return_null=1:die_after_fork=0

## stress: Call one model 100,000 times from eight threads
stress: setup
	$(NINJA) check-stress

## sanitize: Run tests under ASan, UBSan and TSan, and with guard pages
sanitize: setup build/corpus/seeded build/sanitizers-configured
	$(NINJA) -C build/address test-runtime test-differential $(FUZZERS:%=fuzz-%)
	build/address/bin/test-runtime --gtest_brief=1
	TENON_GUARD_PAGES=1 build/address/bin/test-differential --gtest_brief=1
	$(foreach name,$(FUZZERS),build/address/bin/fuzz-$(name) -runs=0 -detect_leaks=0 build/corpus/$(name) &&) true
	$(NINJA) -C build/thread test-runtime stress
	build/thread/bin/test-runtime --gtest_brief=1
	build/bin/tenon-compile tests/stress/model.mlir -o build/thread/model.tenon
	build/thread/bin/stress build/thread/model.tenon calls
	TENON_GUARD_PAGES=1 $(PYTHON) -m pytest tests/python/onnx tests/python/cpu

# Dims are interned for good, so a search for leaks would follow most inputs. One runs at the end.
FUZZ_FLAGS = -detect_leaks=0 -max_len=4096 -max_total_time=$(FUZZ_SECONDS) -timeout=120 -artifact_prefix=build/corpus/

## fuzz: Fuzz the file readers, and compare random graphs with references
fuzz: setup .venv/installed-fuzz build/corpus/seeded build/sanitizers-configured
	$(NINJA) -C build/address $(FUZZERS:%=fuzz-%)
	$(foreach name,$(FUZZERS),build/address/bin/fuzz-$(name) $(FUZZ_FLAGS) build/corpus/$(name) &&) true
	$(PYTHON) tests/python/tensor_file_fuzz.py $(FUZZ_FLAGS) build/corpus/tensor-files
	$(NINJA) test-differential
	TENON_GUARD_PAGES=1 TENON_TEST_COUNT=$(GRAPHS) build/bin/test-differential --gtest_filter='Random*'
	$(PYTHON) tests/python/onnx_graph_fuzz.py --count $(GRAPHS)

# Files that record a finished step.

build/sanitizers-configured: scripts/configure-sanitizers.sh build/configured
	scripts/configure-sanitizers.sh
	@touch $@

build/corpus/seeded: tests/python/fuzz_seeds.py .venv/installed-test | setup
	$(PYTHON) tests/python/fuzz_seeds.py $(@D)
	@touch $@

build/neighbours/installed: tests/python/neighbours/requirements.txt | build/configured
	$(PYTHON) -m venv $(@D)/venv
	.venv/bin/uv pip install --quiet --python $(@D)/venv --editable . --requirement $< || \
	  $(@D)/venv/bin/python -m pip install --quiet --editable . --requirement $<
	@touch $@

build/neighbours/prepared: tests/python/neighbours/prepare.py build/neighbours/installed
	cd $(@D) && venv/bin/python $(CURDIR)/$<
	@touch $@

build/configured: scripts/configure.sh CMakePresets.json pyproject.toml constraints.txt \
  $(if $(wildcard $(PYTHON)),,.venv)
	scripts/configure.sh
	@touch $@

# A missing .venv is made again by the rule above.
.venv:

.venv/installed-%: build/configured
	scripts/install-python-packages.sh $*
	@touch $@

ifneq ($(VENV),.venv)
$(VENV)/installed-%: build/configured
	$(PYTHON) -m venv $(VENV)
	scripts/install-python-packages.sh $* $(VENV)
	@touch $@
endif
