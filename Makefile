BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check

# Every run starts several interpreters, each of which takes twice as long without cached bytecode.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test lint faults chaos bench smollm pins

run: .venv/.installed
	$(BIN)/actionbench demo

test: .venv/.dev
	if command -v npm >/dev/null; then $(BIN)/actionbench install-appium; fi
	$(BIN)/pytest tests -n 4 --dist worksteal

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

faults: .venv/.installed
	$(BIN)/python benchmarks/faults.py --personality all --sound 20

chaos: .venv/.installed
	$(BIN)/python benchmarks/chaos.py

bench: .venv/.installed
	$(BIN)/python benchmarks/all.py results/bench.json

smollm: .venv/.installed
	$(PIP) -e '.[litert]'
	$(BIN)/python benchmarks/convert_smollm.py build/smollm
	$(BIN)/actionbench demo --model int8=build/smollm/int8/model.litertlm \
		--model int4=build/smollm/int4/model.litertlm --devices 1 --sample 30 --rounds 3

# Requires uv. Run it after changing the dependencies in pyproject.toml.
COMPILE := uv pip compile --quiet --upgrade --universal --python-version 3.14 --no-header --no-annotate
pins:
	$(COMPILE) pyproject.toml --extra demo -o requirements.txt
	$(COMPILE) pyproject.toml --extra demo --extra dev -c requirements.txt -o requirements-dev.txt

.venv/.installed: requirements.txt pyproject.toml .python-version
	sh scripts/create-venv.sh .venv
	$(PIP) -r requirements.txt
	$(PIP) --no-deps -e .
	touch $@

.venv/.dev: requirements-dev.txt .venv/.installed
	$(PIP) -r requirements-dev.txt
	touch $@
