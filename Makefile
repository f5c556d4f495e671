# Each target sets up what it needs: kseq in .venv, and the benchmarks' peers in .venv-peers.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-slow test-exhaustive test-jax test-full lint benchmark-decoding benchmark-training benchmark-forecasting benchmark-speech

demo: .venv/installed  ## Train on real data, export int8, and run the file on new words.
	TF_CPP_MIN_LOG_LEVEL=3 $(BIN)/python examples/pronounce.py $(DEMO_OPTIONS)

test: .venv/installed
	$(BIN)/pytest -n 2 --dist loadscope -m "not slow and not exhaustive"

test-slow: .venv/peers  ## More models, and comparisons with peers. Needs espeak-ng.
	$(BIN)/pytest -n 2 --dist loadscope -m "slow and not exhaustive"

test-exhaustive: .venv/peers  ## More combinations of networks, and large exports.
	$(BIN)/pytest -n 2 --dist loadscope -m exhaustive

test-jax: .venv-jax/installed  ## The contract suite, where TensorFlow is not installed.
	KERAS_BACKEND=jax .venv-jax/bin/pytest -n 2 --dist loadscope -m contract -k "not trains_on_jax" \
		tests/test_contract.py tests/speech/test_recognizers.py \
		$(addprefix tests/models/test_,replier.py labellers.py language_model.py parser.py captioner.py)

test-full: test test-slow test-exhaustive test-jax

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark-decoding benchmark-training: benchmark-%: .venv/installed .venv-peers/installed
	$(BIN)/python -m benchmarks.$* $(ARGS)

benchmark-forecasting: .venv/installed .venv-peers/neuralforecast
	$(BIN)/python -m benchmarks.forecasting $(ARGS)

benchmark-speech: .venv/installed .venv-peers/faster-whisper
	$(BIN)/python -m benchmarks.speech $(ARGS)

.venv/installed: requirements-dev.txt setup.cfg
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -r requirements-dev.txt -e .
	touch $@

.venv/peers: requirements-peers.txt .venv/installed
	$(BIN)/pip install --quiet -r requirements-dev.txt -r requirements-peers.txt
	touch $@

.venv-jax/installed: requirements-dev.txt
	$(PYTHON) -m venv .venv-jax
	grep -v '^tensor' requirements-dev.txt > .venv-jax/requirements.txt
	.venv-jax/bin/pip install --quiet --no-deps -r .venv-jax/requirements.txt -e .
	touch $@

.venv-peers/installed: requirements-peers.txt
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/pip install --quiet -r requirements-peers.txt
	touch $@

.venv-peers/neuralforecast: .venv-peers/installed
	.venv-peers/bin/pip install --quiet -r requirements-peers.txt neuralforecast==3.3.0
	touch $@

.venv-peers/faster-whisper: .venv-peers/installed
	.venv-peers/bin/pip install --quiet -r requirements-peers.txt faster-whisper==1.2.1
	touch $@
