# Each of these is enough on a fresh machine. docs/building.md says what they do.

.PHONY: setup demo chat transcribe test lint format docs bench accuracy
.PHONY: conformance conformance-onnx conformance-pytorch fuzz-onnx published models pytorch-models
.PHONY: wheel check-wheel check-emulated
.PHONY: conformance-linalg linalg-iree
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

setup: build/configured
	$(NINJA)

demo: setup $(VENV)/installed-demo
	$(VENV)/bin/python examples/embed_sentences.py $(ARGS)

chat transcribe: setup $(VENV)/installed-examples
	$(VENV)/bin/python examples/$@.py $(ARGS)

test: setup .venv/installed-test
	$(NINJA) check-unit
	$(NINJA) check-lit
	$(PYTHON) -m pytest

lint: setup .venv/installed-lint
	@$(LLVM_BIN)/clang-format --dry-run --Werror $(SOURCES)
	$(PYTHON) scripts/check_layers.py
	$(PYTHON) scripts/dialect_reference.py --llvm-bin $(LLVM_BIN) --check
	$(PYTHON) -m ruff format --check
	$(PYTHON) -m ruff check
	$(PYTHON) -m mypy
	$(NINJA) test-programs
	$(PYTHON) scripts/tidy.py --clang-tidy $(LLVM_BIN)/clang-tidy --jobs $(JOBS)

format: build/configured .venv/installed-lint
	@$(LLVM_BIN)/clang-format -i $(SOURCES)
	$(PYTHON) -m ruff check --quiet --fix-only
	$(PYTHON) -m ruff format

docs: build/configured
	$(PYTHON) scripts/dialect_reference.py --llvm-bin $(LLVM_BIN)

.PHONY: constraints
constraints: build/configured
	.venv/bin/uv pip compile pyproject.toml --all-extras --universal --python-version 3.10 --quiet \
	  --no-annotate --custom-compile-command 'make constraints' --output-file constraints.txt \
	  $(or $(ARGS),--upgrade)

bench: setup .venv/installed-bench
	$(PYTHON) -m benchmarks $(ARGS)

accuracy: setup .venv/installed-bench
	$(PYTHON) -m benchmarks.accuracy $(ARGS)

pytorch-models: setup .venv/installed-test
	TENON_TEST_SIZES=published $(PYTHON) -m pytest tests/python/pytorch/test_models.py $(ARGS)

.PHONY: neighbours
neighbours: setup .venv/installed-test .venv/installed-neighbours
	$(PYTHON) -m pytest tests/python/neighbours $(ARGS)

.PHONY: stress throughput
stress throughput: setup
	$(NINJA) check-$@

conformance: conformance-onnx conformance-pytorch

conformance-onnx conformance-pytorch conformance-linalg: conformance-%: setup .venv/installed-test
	$(PYTHON) tests/python/$*_conformance.py $(ARGS)

.PHONY: sweep-pytorch
sweep-pytorch: setup .venv/installed-test
	$(PYTHON) tests/python/pytorch_sweep.py $(ARGS)

linalg-iree: setup .venv/installed-suite .venv/installed-iree
	$(PYTHON) tests/python/linalg_iree.py $(ARGS)

fuzz-onnx: setup .venv/installed-test
	$(PYTHON) tests/python/onnx_fuzz.py $(ARGS)

published: setup .venv/installed-test
	$(PYTHON) tests/python/onnx_published.py $(ARGS)

# auditwheel tags each wheel with the oldest C library that it runs with.
wheel: build/configured .venv/installed-wheel
	rm -rf dist
	for project in . packaging/runtime; do CMAKE_BUILD_PARALLEL_LEVEL=$(JOBS) \
	  $(PYTHON) -m build --wheel --no-isolation --outdir dist/untagged $$project || exit; done
	PATH="$$PWD/.venv/bin:$$PATH" auditwheel repair --wheel-dir dist dist/untagged/*.whl
	rm -r dist/untagged

check-wheel: wheel setup .venv/installed-test
	$(PYTHON) -m pytest tests/wheels $(ARGS)

check-emulated: setup .venv/installed-test
	CMAKE_BUILD_PARALLEL_LEVEL=$(JOBS) scripts/build-emulated.sh
	$(PYTHON) -m pytest tests/emulated
	TENON_TEST_EMULATE=aarch64 $(PYTHON) -m pytest tests/python/cpu -k aarch64
	TENON_TEST_EMULATE=neoverse-v1 $(PYTHON) -m pytest tests/python/cpu/test_bytes.py

.PHONY: sanitize fuzz scaling
FUZZERS := onnx torch-text artifact
FUZZ_SECONDS ?= 600
GRAPHS ?= 5000
# LLVM's libraries are not instrumented, and would trip over what its headers poison.
sanitize fuzz: export ASAN_OPTIONS := allow_user_poisoning=0:detect_container_overflow=0:allocator_may_return_null=1
sanitize: export TSAN_OPTIONS := halt_on_error=1:allocator_may_return_null=1:die_after_fork=0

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
fuzz: setup .venv/installed-fuzz build/corpus/seeded build/sanitizers-configured
	$(NINJA) -C build/address $(FUZZERS:%=fuzz-%)
	$(foreach name,$(FUZZERS),build/address/bin/fuzz-$(name) $(FUZZ_FLAGS) build/corpus/$(name) &&) true
	$(PYTHON) tests/python/tensor_file_fuzz.py $(FUZZ_FLAGS) build/corpus/tensor-files
	$(NINJA) test-differential
	TENON_GUARD_PAGES=1 TENON_TEST_COUNT=$(GRAPHS) build/bin/test-differential --gtest_filter='Random*'
	$(PYTHON) tests/python/onnx_graph_fuzz.py --count $(GRAPHS)

scaling: setup .venv/installed-test
	$(PYTHON) tests/python/scaling.py $(ARGS)

build/sanitizers-configured: scripts/configure-sanitizers.sh build/configured
	scripts/configure-sanitizers.sh
	@touch $@

build/corpus/seeded: tests/python/fuzz_seeds.py .venv/installed-test | setup
	$(PYTHON) tests/python/fuzz_seeds.py $(@D)
	@touch $@

PUBLISHED_MODELS := timm/resnet50.a1_in1k facebook/dinov2-small openai/whisper-tiny \
  facebook/detr-resnet-50 google-t5/t5-small distilbert/distilbert-base-cased-distilled-squad \
  google/vit-base-patch16-224 facebook/wav2vec2-base-960h openai-community/gpt2 \
  HuggingFaceTB/SmolLM2-135M-Instruct

# The page is written even if a model fails.
models: setup .venv/installed-suite
	$(PYTHON) -m tenon suite '*' $(PUBLISHED_MODELS) --route all --until compare \
	  --json build/models.json $(ARGS); status=$$?; \
	  $(PYTHON) scripts/models_page.py build/models.json && exit $$status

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
