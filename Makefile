PYTHON ?= python3
VENV ?= .venv
INSTALL = $(VENV)/bin/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt

.PHONY: demo test lint bench

demo: $(VENV)/has-benchlab
	$(VENV)/bin/benchlab demo

test: $(VENV)/has-extras
	$(VENV)/bin/pytest --numprocesses auto --maxprocesses 8 --dist loadfile

lint: $(VENV)/has-extras
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports

bench: $(VENV)/has-peers
	$(VENV)/bin/python -m benchmarks $(TOPICS)

$(VENV)/bin/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/has-benchlab: pyproject.toml constraints.txt | $(VENV)/bin/python
	$(INSTALL) --editable .
	touch $@

$(VENV)/has-extras: pyproject.toml constraints.txt | $(VENV)/bin/python
	$(INSTALL) --editable '.[dev]'
	touch $@ $(VENV)/has-benchlab

# pupil-detectors asks for opencv-python, which would overwrite the headless build and bring a second Qt.
$(VENV)/has-peers: $(VENV)/has-extras
	$(INSTALL) --no-deps pupil-detectors cysignals
	touch $@
