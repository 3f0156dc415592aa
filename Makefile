BIN := .venv/bin
DESCRIPTORS := policy-server/palisade/mib.json

C_DIRS := agent pep-plugins tests bench
C_FILES = $(shell find $(C_DIRS) -name '*.[ch]')
AGENT_SOURCES = $(shell find agent pep-plugins -name '*.c' ! -name '*.bpf.c')
SCRIPTS = .ci/run scripts/fuzz scripts/lock scripts/setup $(wildcard examples/*.sh packaging/docker/*.sh) \
	packaging/build-deb $(wildcard packaging/debian/*.p*rm)

# One more than the cores, since the tests spend some of their time waiting; each may boot a guest.
TEST_JOBS ?= $(shell n=$$(nproc); echo $$((n < 4 ? n + 1 : 4)))
PYTEST = $(BIN)/pytest --numprocesses $(TEST_JOBS) --dist loadgroup --no-loadscope-reorder

FUZZ_SECONDS ?= 60

# How far clang-tidy follows the paths of one function. Its own 225000 takes four times as long.
ANALYZER_NODES ?= 25000
TIDY := clang-tidy --quiet -p build \
	$(foreach word,-analyzer-config max-nodes=$(ANALYZER_NODES),--extra-arg=-Xclang --extra-arg=$(word))

# The tests and benchmarks start Python thousands of times.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: build demo lab campaign test test-long fuzz lint bench package clean sanitized setup-build setup-package setup-lab setup-dev
.NOTPARALLEL:

build: setup-build $(DESCRIPTORS) build/build.ninja
	meson compile -C build

demo: setup-lab build
	$(BIN)/python -m palisade_lab demo

lab: setup-lab build
	$(BIN)/python -m palisade_lab demo --keep

campaign: setup-dev build
	$(BIN)/python -m palisade_lab campaign $(CAMPAIGN)

test: setup-dev build sanitized
	meson test -C build/sanitize --print-errorlogs
	$(PYTEST) -m "not long"

test-long: setup-dev build sanitized
	$(PYTEST) -m long

fuzz: setup-dev build build/fuzz/build.ninja
	scripts/fuzz $(FUZZ_SECONDS)

lint: setup-dev build
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	shellcheck $(SCRIPTS)
	@echo clang-format; clang-format --dry-run --Werror $(C_FILES)
	@echo clang-tidy; echo $(AGENT_SOURCES) | xargs -n 4 -P "$$(nproc)" $(TIDY)

bench: setup-lab build
	$(BIN)/python -m palisade_bench

package: setup-package build
	packaging/build-deb dist
	$(BIN)/pip wheel --quiet --disable-pip-version-check --no-deps --no-build-isolation --wheel-dir dist .

clean:
	rm -rf build dist $(DESCRIPTORS)

sanitized: build/sanitize/build.ninja
	meson compile -C build/sanitize

setup-build setup-package setup-lab setup-dev: setup-%:
	@scripts/setup $*

$(DESCRIPTORS): $(wildcard mibs/*.txt mibs/*.py)
	$(BIN)/python mibs/generate.py --json $@

build/build.ninja:
	meson setup build

build/sanitize/build.ninja:
	meson setup build/sanitize -Db_sanitize=address,undefined

build/fuzz/build.ninja:
	CC=clang meson setup build/fuzz -Db_sanitize=address,undefined -Db_lundef=false \
		-Dlibfuzzer=true -Dwerror=false -Doptimization=1
