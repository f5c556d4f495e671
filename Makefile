# Each target sets up what it needs: kseq in .venv, and the benchmarks' peers in .venv-peers.
PYTHON ?= python3
BIN := .venv/bin
# Python compiles a module once, when it is first imported. Most of what is installed never is.
INSTALL := install --quiet --no-compile
unexport PYTHONDONTWRITEBYTECODE
# Each worker takes a run of neighbouring tests, which share fixtures, and then helps the other.
WORKERS := -n 2 --dist worksteal
# Only the files that hold a contract are collected, as some others import TensorFlow.
CONTRACTS = $(shell grep -rlE '^class .*Contract' tests --include='test_*.py' | sort)
ON_JAX = KERAS_BACKEND=jax .venv-jax/bin/pytest $(WORKERS) -k "not trains_on_jax" $(CONTRACTS)

.PHONY: demo page docs test test-slow test-docs test-hosts test-exhaustive test-jax test-jax-short test-full lint benchmark-decoding benchmark-training benchmark-forecasting benchmark-zero-shot benchmark-chronos benchmark-speech benchmark-embedding benchmark-language

demo: .venv/installed  ## Train on real data, export int8, and run the file on new words.
	TF_CPP_MIN_LOG_LEVEL=3 $(BIN)/python examples/pronounce.py $(DEMO_OPTIONS)

page:  ## Serve the web page, which runs any exported file. Needs Node.js.
	cd export/web && npm ci --silent && npm start

test: .venv/installed
	$(BIN)/pytest $(WORKERS) -m "not (slow or exhaustive or hosts or docs)"

test-slow: .venv/peers  ## More models, real checkpoints, workers and peers. Needs espeak-ng.
	$(BIN)/pytest $(WORKERS) -m "slow and not exhaustive"

test-hosts: .venv/hosts  ## The web, JVM and ARM hosts. Needs Debian, and the packages in .ci/packages.
	$(BIN)/pytest -n 2 --dist loadfile -m hosts tests/hosts

test-docs: .venv/peers  ## The code in the documentation, and the examples.
	$(BIN)/pytest $(WORKERS) -m docs tests/docs

docs: .venv-docs/installed  ## The manual as a site, in build/site.
	NO_MKDOCS_2_WARNING=1 .venv-docs/bin/mkdocs build --strict

test-exhaustive: .venv/peers  ## More combinations of networks, and large exports.
	$(BIN)/pytest $(WORKERS) -m exhaustive

test-jax: .venv-jax/installed  ## The contract suite, where TensorFlow is not installed.
	$(ON_JAX) -m contract

test-jax-short: .venv-jax/installed  ## The part of that which CI runs.
	$(ON_JAX) -m "jax and not exhaustive"

test-full: test test-slow test-docs test-hosts test-exhaustive test-jax

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark-decoding benchmark-training benchmark-chronos: benchmark-%: .venv/installed .venv-peers/installed
	$(BIN)/python -m benchmarks.$* $(ARGS)

benchmark-forecasting: .venv/installed .venv-peers/neuralforecast
	$(BIN)/python -m benchmarks.forecasting $(ARGS)

benchmark-zero-shot: .venv/installed .venv-peers/statsforecast
	$(BIN)/python -m benchmarks.zero_shot $(ARGS)

benchmark-speech: .venv/installed .venv-peers/faster-whisper
	$(BIN)/python -m benchmarks.speech $(ARGS)

benchmark-embedding: .venv/installed .venv-peers/onnxruntime
	$(BIN)/python -m benchmarks.embedding $(ARGS)

benchmark-language: .venv/installed .venv-peers/gguf
	$(BIN)/python -m benchmarks.language_speed $(ARGS)

.venv/installed: requirements-dev.txt setup.cfg
	$(PYTHON) -m venv .venv
	$(BIN)/pip $(INSTALL) -r requirements-dev.txt -e .
	touch $@

.venv/peers: requirements-peers.txt .venv/installed
	$(BIN)/pip $(INSTALL) -r requirements-dev.txt -r requirements-peers.txt
	touch $@

.venv/hosts: export/web/package-lock.json export/web/requirements-test.txt .venv/installed
	$(BIN)/pip $(INSTALL) -r export/web/requirements-test.txt
	npm ci --silent --prefix export/web
	tests/hosts/arm/install.sh
	touch $@

.venv-docs/installed: requirements-docs.txt
	$(PYTHON) -m venv .venv-docs
	.venv-docs/bin/pip install --quiet -r requirements-docs.txt
	touch $@

.venv-jax/installed: requirements-dev.txt
	$(PYTHON) -m venv .venv-jax
	grep -v '^tensor' requirements-dev.txt > .venv-jax/requirements.txt
	.venv-jax/bin/pip $(INSTALL) --no-deps -r .venv-jax/requirements.txt -e .
	touch $@

.venv-peers/installed: requirements-peers.txt
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/pip install --quiet -r requirements-peers.txt
	touch $@

.venv-peers/neuralforecast: .venv-peers/installed
	.venv-peers/bin/pip install --quiet -r requirements-peers.txt neuralforecast==3.3.0
	touch $@

.venv-peers/statsforecast: .venv-peers/installed
	.venv-peers/bin/pip install --quiet -r requirements-peers.txt statsforecast==2.1.1
	touch $@

.venv-peers/faster-whisper: .venv-peers/installed
	.venv-peers/bin/pip install --quiet -r requirements-peers.txt faster-whisper==1.2.1 pywhispercpp==1.5.1 soundfile
	touch $@

.venv-peers/onnxruntime: .venv-peers/installed
	.venv-peers/bin/pip install --quiet -r requirements-peers.txt onnxruntime==1.32.0
	touch $@

.venv-peers/gguf: .venv-peers/installed
	.venv-peers/bin/pip install --quiet -r requirements-peers.txt gguf==0.19.0
	touch $@
