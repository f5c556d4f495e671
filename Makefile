# Each target sets up what it needs: kseq in .venv, and the benchmarks' peers in .venv-peers.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo docs test test-slow test-docs test-hosts test-exhaustive test-jax test-full lint benchmark-decoding benchmark-training benchmark-forecasting benchmark-speech

demo: .venv/installed  ## Train on real data, export int8, and run the file on new words.
	TF_CPP_MIN_LOG_LEVEL=3 $(BIN)/python examples/pronounce.py $(DEMO_OPTIONS)

test: .venv/installed
	$(BIN)/pytest -n 2 --dist loadscope -m "not (slow or exhaustive or hosts or docs)"

test-slow: .venv/peers  ## More models, and comparisons with peers. Needs espeak-ng.
	$(BIN)/pytest -n 2 --dist loadscope -m "slow and not exhaustive"

test-hosts: .venv/hosts  ## The web, JVM and ARM hosts. Needs Debian, and the packages in .ci/packages.
	$(BIN)/pytest -n 2 --dist loadfile -m hosts tests/hosts

test-docs: .venv/peers  ## The code in the documentation, and the examples.
	$(BIN)/pytest -n 2 --dist loadfile -m docs tests/docs tests/test_examples.py

docs: .venv-docs/installed  ## The manual as a site, in build/site.
	NO_MKDOCS_2_WARNING=1 .venv-docs/bin/mkdocs build --strict

test-exhaustive: .venv/peers  ## More combinations of networks, and large exports.
	$(BIN)/pytest -n 2 --dist loadscope -m exhaustive

test-jax: .venv-jax/installed  ## The contract suite, where TensorFlow is not installed.
	KERAS_BACKEND=jax .venv-jax/bin/pytest -n 2 --dist loadscope -m contract -k "not trains_on_jax" \
		tests/test_contract.py tests/speech/test_recognizers.py \
		$(addprefix tests/models/test_,replier.py labellers.py language_model.py parser.py captioner.py)

test-full: test test-slow test-docs test-hosts test-exhaustive test-jax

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

.venv/hosts: export/web/package-lock.json export/web/requirements-test.txt .venv/installed
	$(BIN)/pip install --quiet -r export/web/requirements-test.txt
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
