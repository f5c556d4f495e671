"""Published checkpoints are harder to round than any model that a test can train."""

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


@pytest.mark.slow
def test_a_probe_on_which_the_model_is_chaotic_does_not_refuse_a_sound_file(tmp_path):
    model = kseq.import_model("google-t5/t5-small", source_prefix="translate English to German:")
    model.codec = replace(model.codec, max_source_length=64)
    report = kseq.export.to_tflite(model, tmp_path / "m.tflite", search=Greedy(max_length=64))
    file = kseq.runtime.load(report.path)
    assert file.predict(["The house is wonderful."]) == ["Das Haus ist wunderbar."]
