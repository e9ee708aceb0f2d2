PYTHON ?= python3
BIN := .venv/bin

.PHONY: setup demo test test-slow lint proto reference

setup: .venv/installed

demo: setup
	$(BIN)/muse demo

test: setup
	$(BIN)/pytest --numprocesses 2 --dist loadfile -m "not slow"

test-slow: setup
	$(BIN)/pytest --numprocesses 3 --dist loadfile --no-loadscope-reorder -m slow # Many wait on servers.

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

proto:
	$(BIN)/python -m grpc_tools.protoc -Iproto --python_out=. --pyi_out=. --grpc_python_out=. \
		proto/muse_jobs/*/*.proto

reference: setup
	$(BIN)/python -m tests.docs.reference

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	$(BIN)/muse install-triton --if-supported
	touch $@
