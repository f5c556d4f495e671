"""Every Python block and every `kseq` line of the documentation runs.

A page's blocks run in order, in one namespace and one folder of made-up files, at a small size.
Training, prediction and evaluation are real. These are not:

- Only the README's Python, a plain Keras model, a file with a glossary, additions or sampling, and
  a user's own task are converted. Any other export makes its real plan, and copies a stored file.
- An output that runs to the length limit, as one step of training leaves it, counts as whole.
- A diagnosis reads four pairs, at two widths.
- T5, SmolLM2 and Chronos-Bolt are checkpoints with random weights, and Whisper is the stored model.
- The lines for several workers run as one, on TensorFlow.
- The commands of results.md need real corpora, so they are only parsed.
"""

import inspect
import os
import re
import shutil
from pathlib import Path
from unittest import mock

import pytest
import tensorflow as tf

import kseq
from kseq.cli.command import Command
from kseq.data.results import LengthLimit
from kseq.export.tflite import plan_for
from kseq.search import Sampling
from kseq.tasks.seq2seq.evaluation import diagnosis
from kseq.testing.contract import ModelContract
from tests.docs import made_up
from tests.docs.blocks import ROOT, blocks, run_shell
from tests.helpers import numbers_tokenizer
from tests.pretrained.checkpoints import write_chronos_bolt, write_t5
from tests.pretrained.language_models import write_llama
from tests.stored import chat
from tests.tasks.tag.entities import small_embedder

pytestmark = pytest.mark.docs

ONLY_PARSED = "docs/results.md"
PAGES = [
    page
    for path in [ROOT / "README.md", ROOT / "export/README.md", *sorted(ROOT.glob("docs/**/*.md"))]
    if (page := path.relative_to(ROOT).as_posix()) != ONLY_PARSED and blocks(page)
]
STORED_FILES = {  # For the pages that go on from another page's files.
    "export/README.md": {
        "en-de.tflite": "seq2seq.int8.tflite",
        "sales.tflite": "forecast.int8.tflite",
    },
    "docs/control.md": {"en-de.keras": "seq2seq.keras"},
    "docs/distillation.md": {
        "en-de.keras": "seq2seq.keras",
        "t5.keras": "seq2seq.keras",
        "large.keras": "classify.keras",
        "large-tagger.keras": "tag.keras",
    },
    "docs/forecasting.md": {"meter.tflite": "forecast.int8.tflite"},
    "docs/length-bias.md": {"en-de.keras": "seq2seq.keras"},
    "docs/live.md": {"digits.tflite": "speech_ctc.int8.tflite"},
    "docs/search.md": dict.fromkeys(["transformer.keras", "lstm.keras"], "seq2seq.keras"),
}


def own_variables(page):
    """What a page takes for granted, beyond `made_up.variables`."""
    match page:
        case "docs/control.md":
            scans = [[[1.0, 2.0]], [[9.0, 0.0], [8.0, 1.0]]]
            classifier = kseq.Classifier.for_data(scans, ["normal", "abnormal"])
            return {
                "model": made_up.stored_model(),
                "classifier": classifier,
                "port_scan": scans[1],
            }
        case "docs/app-text.md" | "docs/export.md" | "docs/length-bias.md":
            return {"model": made_up.stored_model()}
        case "docs/live.md":
            return {"model": kseq.Recognizer.for_data(*kseq.read_recordings("train.tsv"))}
        case "docs/search.md":
            return {name: made_up.stored_model() for name in ("model", "transformer", "lstm")}
        case "docs/scale.md":
            from keras_nlp.tokenizers import WordPieceTokenizer

            return {
                **{"tf": tf, "dev_sources": ["one two"], "dev_targets": ["eins zwei"]},
                "pairs": tf.data.Dataset.from_tensor_slices(kseq.read_pairs("dev.en", "dev.de")),
                "keras_nlp_tokenizer": WordPieceTokenizer(["[PAD]", "[UNK]", "one", "eins"]),
            }
        case "docs/training.md":
            ids = tf.data.Dataset.from_tensor_slices(([[3, 4], [5, 6]], [[4, 3], [6, 5]]))
            sizes = {"source_vocabulary_size": 20, "target_vocabulary_size": 8}
            return {"dataset": ids, "dev_dataset": ids, **sizes}
    return {}


@pytest.fixture
def checkpoints(among_made_up_files, monkeypatch):
    folder, real = Path("google-t5/t5-small"), kseq.pretrained.import_model
    folder.mkdir(parents=True)
    write_t5(folder)
    bolt = Path("amazon/chronos-bolt-tiny")
    bolt.mkdir(parents=True)
    write_chronos_bolt(bolt)

    def import_model(name, **options):
        if name == "openai/whisper-tiny":
            return made_up.stored_model("whisper")
        if name in ("FacebookAI/roberta-base", "sentence-transformers/all-MiniLM-L6-v2"):
            return small_embedder()
        if name == "HuggingFaceTB/SmolLM2-135M-Instruct":
            (llama := Path("llama")).mkdir(exist_ok=True)
            monkeypatch.setattr(LengthLimit, "is_cut_short", lambda *_: False)
            return real(write_llama(llama, max_position_embeddings=128))
        if Path(name) == bolt:
            return real(name, **options)
        assert Path(name) == folder, f"The tests have no stand-in for {name}."
        model = real(name, **options)
        model.max_target_length = 8  # Random weights would write to the limit.
        return model

    monkeypatch.setattr(kseq.pretrained, "import_model", import_model)


@pytest.fixture
def exports_copied(monkeypatch):
    real = kseq.export.to_tflite

    def to_tflite(model, path, quantize="int8", check=None, target="cpu", **options):
        has_no_stored_file = getattr(model, "task", None) in (None, "rating")
        is_named = os.fspath(path) in ("dates.tflite", "assistant.tflite")
        has_own_rules = options.get("glossary") or isinstance(options.get("search"), Sampling)
        if has_no_stored_file or has_own_rules or is_named or target != "cpu":
            return real(model, path, quantize, check, target, **options)
        assert quantize in ("int8", "int4")
        model.ensure_built()
        plan = plan_for(model, **options)
        if check is not None:
            plan.prepare(check)
        if isinstance(model, kseq.TransformerLanguageModel):
            return shutil.copy(chat.INT8, path)
        return made_up.copy_stored(f"{plan.task}.int8.tflite", path)

    assert list(inspect.signature(real).parameters) == list(inspect.signature(to_tflite).parameters)
    monkeypatch.setattr(kseq.export, "to_tflite", to_tflite)


@pytest.fixture
def short_diagnosis(monkeypatch):
    real = diagnosis.diagnose

    def diagnose(model, sources, targets, widths=None, **options):
        return real(model, sources[:4], targets[:4], (1, 2), **options)

    for module in (kseq.evaluation, diagnosis):
        monkeypatch.setattr(module, "diagnose", diagnose)


@pytest.mark.parametrize("page", PAGES)
def test_a_pages_code_runs(
    page, at_a_small_size, checkpoints, exports_copied, short_diagnosis, monkeypatch
):
    if page == "docs/own-task.md":
        monkeypatch.syspath_prepend(ROOT / "examples/own_task")
    for path, name in STORED_FILES.get(page, {}).items():
        made_up.copy_stored(name, path)
    names = {"__name__": "page"}
    if page.startswith("docs/"):  # A README's code must stand alone.
        names |= made_up.variables() | own_variables(page)
    for language, code in blocks(page):
        if language == "python":
            exec(compile(code, ROOT / page, "exec"), names)
        else:
            assert language == "sh", f"The tests cannot run a block of {language!r}."
            run_shell(code)
    for value in names.values():
        if isinstance(value, type) and issubclass(value, ModelContract):
            value().make_model(numbers_tokenizer()).score(["one two"], ["eins zwei"])


@pytest.mark.usefixtures("graphs_optimised")
def test_the_readmes_python_prints_what_it_says_at_its_full_size(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (code,) = (code for language, code in blocks("README.md") if language == "python")
    exec(compile(code, ROOT / "README.md", "exec"), {})
    assert capsys.readouterr().out.splitlines()[-1] == code.rpartition("# ")[2].strip()


def test_the_commands_of_the_results_parse(monkeypatch):
    commands, run = [Command], mock.Mock()
    for command in commands:
        commands += command.__subclasses__()
        monkeypatch.setattr(command, "run", run)
    for _, code in blocks(ONLY_PARSED):
        run_shell(code)
    assert run.called


@pytest.mark.parametrize("line", ["kseq predict absent.tflite", "kseq export --wrong", "ls -l"])
def test_a_line_that_cannot_run_fails(line):
    with pytest.raises(AssertionError):
        run_shell(line)


def test_the_pages_name_only_what_is_public():
    listed = (ROOT / "docs/public-api.txt").read_text(encoding="utf-8")
    public = set(re.findall(r"^kseq\.[\w.]+", listed, re.M))
    public |= {name.rpartition(".")[0] for name in public}
    topics = (ROOT / "docs/topics.md").read_text(encoding="utf-8")
    named = {f"kseq.{name}" for name in re.findall(r"`([A-Z]\w+|\w+\.[\w.]+)`", topics)}
    for path in [*PAGES, *ROOT.glob("examples/**/*.py"), *ROOT.glob("export/*.py")]:
        named |= {*re.findall(r"\bkseq(?:\.\w+)+", (ROOT / path).read_text(encoding="utf-8"))}
    assert named - public == set()
