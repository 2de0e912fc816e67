PYTHON ?= python3
BIN := .venv/bin
UV := .cache/uv/bin/uv
PROTOS := $(wildcard protos/trustveil/wire/v1/*.proto)
STUBS ?= services
RULE ?= all

# Behind a company proxy, the system's certificates are the ones that work.
export UV_SYSTEM_CERTS ?= true

.PHONY: demo test test-extended test-rules test-slow test-containers lint protos docs benchmark

demo: .venv/.installed
	$(BIN)/trustveil demo

test: .venv/.installed-dev
	$(BIN)/pytest -n 2 --dist loadfile

test-extended: .venv/.installed-dev
	$(BIN)/pytest -n 2 --dist loadfile -m extended

test-rules: .venv/.installed-dev
	$(BIN)/pytest -n 2 --dist loadfile -m 'not containers and not slow' --rule $(RULE)

test-slow: .venv/.installed-dev
	$(BIN)/pytest -m slow

test-containers: .venv/.installed-dev
	$(BIN)/pytest -m containers tests/containers

benchmark: .venv/.installed-dev
	$(BIN)/python -m tests.benchmarks $(ONLY)

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/buf lint protos
	$(BIN)/python docs/generate.py --check
	rm -rf .cache/stubs && mkdir -p .cache/stubs
	$(MAKE) --no-print-directory protos STUBS=.cache/stubs
	diff -r -x __init__.py -x __pycache__ .cache/stubs/trustveil/wire/v1 services/trustveil/wire/v1

docs: .venv/.installed-dev
	$(BIN)/python docs/generate.py

protos: .venv/.installed-dev
	@PATH="$(CURDIR)/$(BIN):$$PATH" $(BIN)/python -m grpc_tools.protoc -I protos \
		--python_out=$(STUBS) --grpc_python_out=$(STUBS) \
		--mypy_out=quiet:$(STUBS) --mypy_grpc_out=quiet,only_sync:$(STUBS) $(PROTOS)

.venv/.installed: uv.lock | $(UV)
	$(UV) sync --locked --inexact --compile-bytecode --python $(PYTHON) --no-dev
	touch $@

.venv/.installed-dev: uv.lock | $(UV)
	$(UV) sync --locked --inexact --compile-bytecode --python $(PYTHON)
	touch $@

$(UV):
	$(PYTHON) -m venv .cache/uv
	.cache/uv/bin/pip install --quiet "uv>=0.11"
