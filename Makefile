PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt $(PIP_ARGS)

# A strict editable install, which mypy needs, links each file: so it is redone when the list changes.
FOLDERS := app engine models reports studies tasks training
SOURCES := $(sort $(shell find $(FOLDERS) -type f -not -path '*/__pycache__/*'))
LINKED := .venv/.linked-$(firstword $(shell echo $(SOURCES) | cksum))

.PHONY: install demo test test-slow lint findings reference same check-gpu bench bench-growth bench-scale bench-survival

install: $(LINKED)

demo: install
	$(BIN)/slotlab run 12ax

# Two workers fill two cores, and further threads would only spin.
test test-slow: export OMP_NUM_THREADS := 1

test: install .venv/.test
	$(BIN)/pytest -n 2 --dist loadfile --no-loadscope-reorder -m "not slow"

test-slow: install .venv/.test
	$(BIN)/pytest -n 2 --dist worksteal -m slow

lint: install .venv/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy -p slotlab
	$(BIN)/lint-imports --no-cache

findings: install
	$(BIN)/python findings/make.py $(ARGS)

reference: install
	$(BIN)/python docs/make_reference.py

REF ?= HEAD
same: install
	$(BIN)/python benchmarks/same.py $(REF) $(ARGS)

OWN_PYTHON ?= python3
# With no .venv, the machine's own Python is used if it has torch and llvmlite. That needs no network.
# Any wheels in the folder WHEELS are unpacked for it.
ifeq ($(wildcard .venv)$(shell $(OWN_PYTHON) -c 'from importlib.util import find_spec as f; print(bool(f("torch") and f("llvmlite")))' 2>/dev/null),True)
check-gpu:
	rm -rf build/site && mkdir -p build/site/slotlab
	@ln -s $(abspath $(wildcard app/*) $(filter-out app,$(FOLDERS))) build/site/slotlab
	$(foreach wheel,$(if $(WHEELS),$(wildcard $(WHEELS)/*.whl)),$(OWN_PYTHON) -m zipfile -e $(wheel) build/site &&) true
	PYTHONPATH=$(CURDIR)/build/site$${PYTHONPATH:+:$$PYTHONPATH} $(OWN_PYTHON) benchmarks/check_gpu.py $(ARGS)
else
check-gpu: install .venv/.check-gpu
	$(BIN)/python benchmarks/check_gpu.py $(ARGS)
endif

bench: install .venv/.bench
	$(BIN)/python benchmarks/run.py $(ARGS)

bench-growth: install
	$(BIN)/python benchmarks/growth.py $(ARGS)

bench-scale: install
	$(BIN)/python benchmarks/scale.py $(ARGS)

bench-survival: install
	$(BIN)/python benchmarks/survival.py $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv .venv

$(LINKED): pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --config-settings editable_mode=strict -e .
	rm -f .venv/.linked-*
	touch $@

.venv/.test .venv/.bench .venv/.check-gpu: .venv/.%: pyproject.toml constraints.txt | $(LINKED)
	$(INSTALL) --config-settings editable_mode=strict -e '.[$*]'
	touch $@
