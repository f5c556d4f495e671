"""The contract on both kinds of model that kseq trains, and what is particular to each."""

import json
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
import soundfile
from ai_edge_litert.interpreter import Interpreter

import kseq
from kseq.data.batching.feeds import Batching
from kseq.data.speech import Augmentation
from kseq.export.tflite import plan_for
from kseq.layers import LocationAwareAttention, SpecAugment
from kseq.networks import RecurrentDecoder, SpeechFrontEnd, StreamingConvEncoder
from kseq.search import CtcBeam, Greedy
from kseq.tasks.speech.contract import GAP_SECONDS, RATE, WORD_SECONDS, whistled, whistles
from kseq.testing.contract import skip_without_tensorflow
from tests.helpers import run_command


def front_end(rate):
    # A mask over a tone's few bands would hide its whole word.
    return SpeechFrontEnd(rate, 24, 8, SpecAugment(0.05, 3, 0.05, 1))


def write_corpus(folder, count):
    clips, texts = whistles(count, seed=5)
    for number, clip in enumerate(clips):
        soundfile.write(folder / f"{number}.wav", *clip)
    rows = (f"{number}.wav\t{text}\n" for number, text in enumerate(texts))
    (folder / "all.tsv").write_text("path\ttext\n" + "".join(rows))
    return texts


@pytest.mark.jax
class TestCtc(kseq.testing.RecognizerContract):
    def make_model(self, tokenizer, sample_rate):
        return kseq.CtcRecognizer(front_end(sample_rate), StreamingConvEncoder(24, 2), tokenizer)

    @pytest.fixture(scope="class")
    def path(self, trained, tmp_path_factory):
        skip_without_tensorflow()
        path = tmp_path_factory.mktemp("ctc") / "m.tflite"
        kseq.export.to_tflite(trained, path, check=self.inputs(), search=CtcBeam(4))
        return path

    @pytest.fixture(scope="class")
    def file(self, path):
        return kseq.runtime.load(path)

    @pytest.mark.parametrize("size", [1, 333, 5000])
    def test_a_stream_in_pieces_of_any_size_equals_the_whole_clip(self, file, size):
        sound = np.concatenate([whistled("low high")[0], np.zeros(12000), whistled("middle")[0]])
        sound = kseq.read_audio((sound, RATE), 11025)
        stream = file.stream(11025)
        pieces = (sound[start : start + size] for start in range(0, len(sound), size))
        heard = [one for piece in pieces for one in stream.push(piece)]
        assert [one.text for one in heard if one.final] == ["low high"]  # Before the sound ends.
        assert not heard[0].final and "low high".startswith(heard[0].text)
        ended = [one for one in heard + stream.finish() if one.final]
        assert ended == list(file.transcribe([(sound, 11025)])[0].segments)
        assert [one.text for one in ended] == ["low high", "middle"]

    def test_a_word_is_timed_within_its_sound(self, file):
        (segment,) = file.transcribe([whistled("high low middle")])[0].segments
        ends = np.arange(1, 4) * (GAP_SECONDS + WORD_SECONDS)
        # A model that hears ahead may score a word that much before it starts.
        ahead = (file.framing.delay_frames + 1) * file.framing.frame_samples / file.sample_rate
        for word, end in zip(segment.words, ends, strict=True):
            assert end - WORD_SECONDS - ahead <= word.start < word.end <= end + 0.1

    def test_speech_with_no_pause_is_cut_between_words_and_memory_stays_flat(self, file):
        stream, (sound, _), words, peaks = file.stream(RATE), whistled("low high " * 50), [], []
        tracemalloc.start()
        for _ in range(6):  # Of 32 seconds each.
            words += [word.text for one in stream.push(sound) if one.final for word in one.words]
            peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        words += [word.text for one in stream.finish() for word in one.words]
        assert words == ["low", "high"] * 300
        assert peaks[-1] < 1.2 * peaks[1]

    def test_phrases_change_without_a_new_export(self, trained, file):
        clips = [whistled("low high"), whistled("middle middle"), (np.zeros(800), RATE)]
        many = [*["low low low"] * 40, "LOW  High", "middle"]
        assert file.match(clips, many, whole_utterance=False)[1].phrase == "middle"
        matches = file.match(clips, many)
        assert [*map(bool, matches)] == [True, False, False]
        with pytest.warns(UserWarning, match="gone.wav"):
            assert file.match(["gone.wav", clips[0]], many, strict=False)[1].phrase == "LOW  High"
        assert [one.phrase for one in matches] == ["LOW  High", None, None]
        assert matches[0].confidence == pytest.approx(
            trained.match(clips, many)[0].confidence, abs=0.05
        )
        assert file.predict(clips, phrases=["middle middle"]) == ["", "middle middle", ""]
        with pytest.raises(ValueError, match="'loud' has a word or mark that was in no training"):
            file.match(clips, ["loud"])
        texts = ["low high", "middle", "low high"]
        scores = kseq.evaluation.evaluate_commands(
            file, clips, texts, ["low high", "middle middle"]
        )
        assert vars(scores) == {
            "commands": 2,
            "missed": 1,
            "confused": 0,
            "unrelated": 1,
            "false_accepts": 1,
        }

    def test_a_hosts_mistakes_get_a_status(self, path, file):
        match = Interpreter(str(path)).get_signature_runner("match")
        rows = np.zeros((1, file.framing.max_frames, file.tokenizer.vocabulary_size), "float32")
        for length, token, status in [
            (5, 4, 0),
            (0, 4, 1),
            (10**6, 4, 1),
            (5, 10**6, 2),
            (5, -1, 2),
        ]:
            phrases = np.full((1, 32, 64), token, "int32")
            assert (
                match(log_probabilities=rows, length=np.int32([length]), phrases=phrases)["status"]
                == status
            )

    def test_a_file_that_writes_only_blanks_is_not_written(self, trained, path, file):
        mute = kseq.runtime.load(path)
        mute.file.run = lambda signature, **inputs: {
            name: 0 * array if name == "tokens" else array
            for name, array in file.file.run(signature, **inputs).items()
        }
        plan = plan_for(trained)
        error, limit = plan.compare(mute, plan.prepare(self.inputs()), "int8", False).errors[
            "text error"
        ]
        assert error == 1 > limit

    def test_commands(self, trained, path, tmp_path, monkeypatch, capsys):
        monkeypatch.chdir(tmp_path)
        texts = write_corpus(tmp_path, 3)
        (tmp_path / "bad.wav").write_text("not sound")

        def command(line, stdin=b""):
            return run_command(line.format(path), monkeypatch, capsys, stdin)

        status, out, err = command("predict {} 0.wav bad.wav gone.wav 1.wav")
        assert (status, out) == (2, f"{texts[0]}\n\n\n{texts[1]}\n")
        assert "bad.wav: it is damaged" in err and "gone.wav: No such file" in err
        raw = (np.pad(whistled("high low")[0], (0, 2 * RATE)) * 32767).astype("<i2").tobytes()
        assert command("predict {} --rate 8000", 2 * raw + b"\0") == (0, "high low\n" * 2, "")
        last = json.loads(command("predict {} --rate 8000 --json", raw)[1].splitlines()[-1])
        assert [word["text"] for word in last["words"]] == ["high", "low"]
        assert command("predict {} 0.wav --subtitles vtt")[1].endswith(f"\n{texts[0]}\n")
        assert json.loads(command("evaluate {} all.tsv --json")[1])["word_error_rate"] == 0
        (tmp_path / "phrases.txt").write_text("HIGH\n")
        line = "predict {} --rate 8000 --phrases phrases.txt"
        assert command(line + " --no-whole-utterance", raw) == (0, "HIGH\n\n", "")
        assert command(line, raw) == (0, "\n", "")
        assert "CtcBeam(width=4)" in command("inspect {}")[1]
        for line, cause in [
            ("predict {}", "give its --rate"),
            ("predict {} 0.wav --language de", "--language is not an option"),
            ("predict {} 0.wav --beam 2", "exported with --beam 4"),
            ("evaluate {} 0.wav", "Give a manifest"),
        ]:
            status, out, err = command(line)
            assert (status, out) == (2, "") and cause in err
        assert "not raw sound" in command("predict {} --rate 8000", b"RIFF" + raw)[2]


@pytest.mark.exhaustive
class TestAttention(kseq.testing.RecognizerContract):
    steps = 1000  # Its encoder gives no positions, so attention is slow to count repeated words.

    def make_model(self, tokenizer, sample_rate):
        attention = LocationAwareAttention(filters=4, kernel_size=15)
        return kseq.AttentionRecognizer(
            front_end(sample_rate),
            StreamingConvEncoder(24, 2, lookahead=2),
            RecurrentDecoder(tokenizer.vocabulary_size, 32, cell="gru", attention=attention),
            tokenizer,
            max_seconds=3,
            max_target_length=16,
            augmentation=Augmentation(silence=1.0, joining=0.2),
        )

    def test_stepping_equals_the_full_pass(self, trained):
        sound, _ = clip = whistled("low high high")
        inputs, expected = trained.preprocess([clip], ["low high high"])
        with trained.using_search(Greedy()):
            found = trained.run("transcribe", audio=sound[None], length=inputs[1])
        full = trained.full_pass(inputs)[0, range(4), expected[0]]
        np.testing.assert_allclose(found["token_scores"][0, 0, :4], full, atol=1e-3)

    def test_the_plot_has_a_row_for_each_token(self, trained):
        above, _ = trained.plot_attention(whistled("low high")).axes
        assert [label.get_text() for label in above.get_yticklabels()] == [" low", " high"]
        np.testing.assert_allclose(above.images[0].get_array().sum(axis=1), 1, atol=1e-4)


@pytest.mark.exhaustive
def test_train_reports_what_it_skips_and_learns_the_rest(tmp_path, monkeypatch, capsys, recwarn):
    monkeypatch.chdir(tmp_path)
    write_corpus(tmp_path, 12)
    with (tmp_path / "all.tsv").open("a") as manifest:
        manifest.write(f"gone.wav\tlow\n0.wav\t{'low ' * 30}\n")
    line = "train speech all.tsv --out m.keras --steps 2"
    status, _, said = run_command(line, monkeypatch, capsys)
    assert status == 2 and "Cannot use 2 of 14" in said
    status, _, _ = run_command(f"{line} --no-strict", monkeypatch, capsys)
    said = " ".join(str(one.message) for one in recwarn)
    assert "cannot be read (gone.wav)" in said
    assert "too long a text for their sound, at one token in 40 ms (0.wav)" in said
    assert status == 0 and kseq.load_model("m.keras").sample_rate == RATE


def test_batches_are_read_when_due_and_resume_exactly(tmp_path):
    texts = write_corpus(tmp_path, 12)
    clips, _ = kseq.read_recordings(tmp_path / "all.tsv")
    model = TestCtc().new_model()
    batching = Batching(100, seed=0, purpose="training")
    feed = model.feed(clips, texts, batching)
    unbroken = feed.repeat()
    fifth = [next(unbroken) for _ in range(5)][-1]
    np.testing.assert_equal(next(feed.repeat(4)), fifth)

    (audio, lengths), _ = next(
        model.feed(clips[:1], texts[:1], replace(batching, purpose="test")).repeat()
    )
    np.testing.assert_array_equal(audio[0, : lengths[0]], kseq.read_audio(clips[0], RATE))
    for clip in clips:
        clip.unlink()
    with pytest.raises(kseq.IncompleteError, match=r"1 of 12 .* cannot be read to their end"):
        next(unbroken)
