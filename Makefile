VENV := $(CURDIR)/.venv
BIN := .venv/bin
PYTHON ?= python3
CONDA ?= $(shell command -v micromamba || command -v mamba || command -v conda)

.PHONY: env demo test lint compatibility bench accuracy coverage forecasts docs figures

env: .venv/.installed

.venv/.created:
ifneq ($(CONDA),)
	rm -rf .venv
	"$(CONDA)" create --yes --quiet --prefix "$(VENV)" --override-channels --channel conda-forge \
		python=3.12 'cosmosis>=3.25' pip
else
	@command -v gfortran > /dev/null || { \
		echo "CosmoSIS has to be compiled, and gfortran is missing. Either install micromamba,"; \
		echo "mamba or conda, which fetch it ready-made, or install the compilers and LAPACK:"; \
		echo "  Debian, Ubuntu: sudo apt-get install gfortran g++ liblapack-dev python3-venv"; \
		echo "  macOS:          brew install gcc lapack"; \
		exit 1; }
	$(PYTHON) -m venv --clear .venv
endif
	touch $@

.venv/.installed: .venv/.created pyproject.toml
	$(BIN)/python -m pip install --quiet --editable '.[dev,docs]'
	touch $@

demo: env
	$(BIN)/python -m shearlike.cli.demo

test: env
	$(BIN)/python -m pytest --quiet --numprocesses auto --maxprocesses 4 --dist worksteal

lint: env
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# A smoke test on the oldest version of every dependency that pyproject.toml allows, and on the
# newest. Each gets an environment of its own, in which CosmoSIS is compiled without optimisation.
TRIALS := $(CURDIR)/output/compatibility
TOOLS := $(TRIALS)/tools
UV := $(if $(CONDA),"$(CONDA)" run --prefix "$(TOOLS)") "$(TOOLS)/bin/uv" --quiet
RESOLUTION_oldest := lowest-direct
RESOLUTION_newest := highest

compatibility: $(TOOLS)/bin/uv
	$(MAKE) --jobs 2 --keep-going compatibility-oldest compatibility-newest

$(TOOLS)/bin/uv:
	rm -rf "$(TOOLS)"
ifneq ($(CONDA),)
	"$(CONDA)" create --yes --quiet --prefix "$(TOOLS)" --override-channels --channel conda-forge \
		python=3.11 pip gfortran gxx make liblapack libblas
else
	$(PYTHON) -m venv "$(TOOLS)"
endif
	"$(TOOLS)/bin/python" -m pip install --quiet uv

compatibility-%: export COSMOSIS_DEBUG = 1
compatibility-%: export UV_CACHE_DIR = $(TRIALS)/cache
compatibility-%: $(TOOLS)/bin/uv
	$(UV) venv --clear --no-project --python "$(TOOLS)/bin/python" "$(TRIALS)/$*"
	MAKEFLAGS= $(UV) pip install --python "$(TRIALS)/$*" --resolution $(RESOLUTION_$*) -r pyproject.toml
	$(UV) pip install --python "$(TRIALS)/$*" --reinstall-package shearlike . pytest hypothesis
	@$(UV:--quiet=) pip freeze --python "$(TRIALS)/$*" 2> /dev/null | xargs echo $*:
	"$(TRIALS)/$*/bin/python" -m pytest --quiet -p no:cacheprovider tests/smoke.py tests/test_internals.py

bench: env
	PYTHONPATH=tests $(BIN)/python benchmarks/speed.py
	PYTHONPATH=tests $(BIN)/python benchmarks/analysis.py
	PYTHONPATH=tests $(BIN)/python benchmarks/alignments.py --chains
	PYTHONPATH=tests $(BIN)/python benchmarks/cosebis.py
	PYTHONPATH=tests $(BIN)/python benchmarks/lenses.py
	PYTHONPATH=tests $(BIN)/python benchmarks/covariance.py
	PYTHONPATH=tests $(BIN)/python benchmarks/memory.py
	PYTHONPATH=tests $(BIN)/python benchmarks/mocks.py
	PYTHONPATH=tests $(BIN)/python benchmarks/scaling.py
	PYTHONPATH=tests $(BIN)/python benchmarks/assessment.py
	PYTHONPATH=tests $(BIN)/python benchmarks/emulator.py
	PYTHONPATH=tests $(BIN)/python benchmarks/samplers.py
	PYTHONPATH=tests $(BIN)/python benchmarks/hard_posteriors.py
	PYTHONPATH=tests $(BIN)/python benchmarks/report.py
	PYTHONPATH=tests $(BIN)/python benchmarks/features.py
	PYTHONPATH=tests $(BIN)/python benchmarks/blinding.py

accuracy: env
	PYTHONPATH=tests $(BIN)/python benchmarks/accuracy.py
	PYTHONPATH=tests $(BIN)/python benchmarks/area_scaling.py
	PYTHONPATH=tests $(BIN)/python benchmarks/published_covariances.py
	PYTHONPATH=tests $(BIN)/python benchmarks/report.py --calibration
	PYTHONPATH=tests $(BIN)/python benchmarks/blinding.py --chains

# The pages of options, and then the whole manual as a site: open output/site/index.html.
docs: env
	$(BIN)/python docs/make_modules.py
	$(BIN)/python -m sphinx --quiet --fresh-env --fail-on-warning --conf-dir docs . output/site

figures: env
	PYTHONPATH=tests $(BIN)/python docs/make_figures.py

forecasts: env
	PYTHONPATH=tests $(BIN)/python benchmarks/forecasts.py

# The shipped ensemble, and a thousand more light cones that nothing was trained on.
output/lin2019_extended.npz: | env
	mkdir -p output
	cp data/lin2019/ensemble.npz $@

coverage: env output/lin2019_extended.npz
	$(BIN)/shearlike mocks pipelines/lin2019.ini --count 1932 --out output/lin2019_extended.npz
	PYTHONPATH=tests $(BIN)/python benchmarks/calibration.py output/lin2019_extended.npz
