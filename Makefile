# Later releases of Python have no wheels yet for some of the libraries.
SUPPORTED := -c 'import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 14))'
PYTHON ?= python3 python3.13 python3.12 python3.11
CORES ?= all
OUTDIR ?= results
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable

# The recipes read these from the environment, so a path is never parsed as shell code.
override SAMPLES := $(value SAMPLES)
override OUTDIR := $(value OUTDIR)
export SAMPLES OUTDIR

.PHONY: run test lint settings lock benchmark accuracy

run: .venv/.run
	$(BIN)/flowmap run --samples="$${SAMPLES:-config/toy.tsv}" --outdir="$$OUTDIR" --cores $(CORES)

test: .venv/.test
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses logical --maxprocesses 4 --dist loadfile

lint: .venv/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/snakefmt --check Snakefile workflow
	$(BIN)/snakemake --lint

benchmark: .venv/.run
	$(BIN)/python benchmarks/speed.py

accuracy: .venv/.run
	$(BIN)/python benchmarks/accuracy.py

settings: .venv/.run
	$(BIN)/python -m flowmap_pipeline.settings.writing >config/config.yaml

lock: .venv/.run
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/uv pip compile pyproject.toml --quiet --all-extras --universal --python-version 3.11 \
		--no-header --no-annotate --output-file constraints.txt

.venv/.run: pyproject.toml constraints.txt
	@$(BIN)/python $(SUPPORTED) 2>/dev/null && $(BIN)/python -m pip --version >/dev/null || { \
		for python in $(PYTHON); do \
			$$python $(SUPPORTED) 2>/dev/null && exec $$python -m venv --clear .venv; \
		done; \
		echo "FlowMap needs Python 3.11, 3.12 or 3.13, and tried: $(PYTHON)." \
			"Install one, and name it if need be: make run PYTHON=/path/to/python3.12" >&2; \
		exit 1; }
	$(INSTALL) .
	touch $@

.venv/.test .venv/.lint: .venv/.%: .venv/.run
	$(INSTALL) ".[$*]"
	touch $@
