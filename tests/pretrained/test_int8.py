"""Published checkpoints are harder to round than any model that a test can train."""

import re
from dataclasses import replace

import pytest

import kseq
from kseq.search import Greedy

pytestmark = pytest.mark.usefixtures("graphs_optimised")


@pytest.mark.exhaustive
def test_a_checkpoint_with_huge_activations_passes_the_int8_check(tmp_path):
    model = kseq.import_model("google/flan-t5-small", source_prefix="translate English to German:")
    sources = ["The house is wonderful.", "We will meet at the station on Monday.", "Thank you."]
    report = kseq.export.to_tflite(model, tmp_path / "m.tflite", "int8", sources, search=Greedy())
    assert report.agreement.errors["token score error"][0] < 0.04


APP_STRINGS = [
    ("German", "Hello, {name}!", r"Hallo, \{name\}!"),
    ("German", "Tap <b>Save</b>", r"<b>Speichern</b>"),
    ("German", "Great job! 👍 The train leaves at noon.", r"! 👍 Der Zug"),
    ("German", "See https://a.example/?lang=en now.", r" https://a\.example/\?lang=en\b"),
    ("German", "Łukasz and Zoë", r"Łukasz und Zoë"),
    ("German", "Austria exports oil.", r"Österreich exportiert Öl\."),
    ("German", "DO NOT DRINK THE WATER", r"^[A-Z ]*NICHT[A-Z ]*$"),
    ("German", "Pay €5 or £4", r"€5 oder £4"),
    ("French", "The book costs $5.", r"livre coûte 5 \$"),
    ("French", "Your balance is $980,000.", r" 980.000 \$"),
    ("Romanian", "Seven days", r"Șapte zile"),
]


@pytest.mark.slow
def test_t5s_file_passes_its_chaotic_probes_and_loses_nothing_of_a_source(tmp_path):
    model = kseq.import_model("google-t5/t5-small", source_prefix="translate English to German:")
    model.codec = replace(model.codec, max_source_length=64)
    report = kseq.export.to_tflite(model, tmp_path / "m.tflite", search=Greedy(max_length=64))
    file = kseq.runtime.load(report.path)
    assert file.predict(["The house is wonderful."]) == ["Das Haus ist wunderbar."]
    for task, source, pattern in APP_STRINGS:
        (output,) = file.predict([source], task=task)
        assert re.search(pattern, output), output
