import functools

import keras
import numpy as np
import pytest
from keras import layers, ops

import kseq
from kseq.export import ExportError, rewrites, tflite, to_tflite
from kseq.export.flatbuffer import Flatbuffer, Op
from tests.cli.test_cli import process
from tests.helpers import normal, run_command

pytestmark = pytest.mark.filterwarnings("ignore:Layer .* mask")
LONGEST = 12


def ids(rows, steps, seed=0):
    found = np.random.default_rng(seed).integers(1, 50, (rows, steps))
    found[1:, steps // 2 + 1 :] = 0
    return found


def inputs(steps, other_steps, seed=0):
    values = normal(3, other_steps, 5, seed=seed)
    values[2, 1:] = 0
    return [ids(3, steps, seed), values]


def assert_as_keras(file, model, x, atol=1e-5):
    ours, theirs = file.predict(x), model(keras.tree.map_structure(ops.convert_to_tensor, x))
    theirs = list(theirs) if isinstance(theirs, tuple) else theirs
    keras.tree.assert_same_structure(ours, keras.tree.map_structure(np.asarray, theirs))
    for one, other in zip(*map(keras.tree.flatten, (ours, theirs)), strict=True):
        assert one.shape == other.shape
        np.testing.assert_allclose(one, other, atol=atol, rtol=1e-4)


@pytest.fixture(scope="module")
def model():
    words = keras.Input((None,), dtype="int32", name="words")
    values = keras.Input((None, 5), name="values")
    read = layers.Embedding(50, 32, mask_zero=True, embeddings_initializer="he_normal")(words)
    read = layers.Bidirectional(layers.LSTM(16, return_sequences=True, dropout=0.1))(read)
    seen = layers.GRU(32, return_sequences=True, recurrent_dropout=0.1)(layers.Masking()(values))
    joined, weights = layers.Attention()([read, seen], return_attention_scores=True)
    filtered = layers.Conv1D(8, 3, padding="causal")(values)
    filtered = layers.MultiHeadAttention(2, 4)(filtered, filtered, use_causal_mask=True)
    outputs = {
        "tags": layers.TimeDistributed(layers.Dense(3))(joined),
        "weights": weights,
        "whole": layers.GlobalAveragePooling1D()(filtered),
    }
    return keras.Model([words, values], outputs)


@pytest.fixture(scope="module")
def export(model, tmp_path_factory):
    """Exports with the converter's work done once. `spoil` changes what it gave."""
    converted, convert = [], tflite.convert

    def export(quantize, check=None, spoil=lambda file: None):
        def once(*arguments):
            converted[:] = converted or [convert(*arguments)]
            spoil(file := Flatbuffer(converted[0]))
            return file.pack()

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(tflite, "convert", once)
            path = tmp_path_factory.mktemp("plain") / "m.tflite"
            return to_tflite(model, path, quantize, check, max_source_length=LONGEST)

    return export


@pytest.fixture(scope="module")
def report(export):
    return export("none")


@pytest.fixture(scope="module")
def file(report):
    return kseq.runtime.load(report.path)


@pytest.mark.parametrize("steps", [(1, 1), (7, 3), (LONGEST, LONGEST)])
def test_the_file_answers_as_keras_does(file, model, steps):
    assert_as_keras(file, model, inputs(*steps))


def test_a_call_leaves_nothing_behind(file):
    first, _, again = (file.predict(inputs(*steps))["tags"] for steps in [(7, 4), (9, 2), (7, 4)])
    np.testing.assert_array_equal(first, again)


def test_the_model_is_left_as_it_was(file, model):
    assert not [layer for layer in model._flatten_layers() if "call" in vars(layer)]


def test_the_signature_is_static(file):
    runner = file.file.signatures["predict"]
    shapes = [
        {name: (one["dtype"].__name__, *one["shape_signature"]) for name, one in details.items()}
        for details in (runner.get_input_details(), runner.get_output_details())
    ]
    assert shapes[0] == {
        "words": ("int32", 1, 12),
        "values": ("float32", 1, 12, 5),
        "words_length": ("int32", 1),
        "values_length": ("int32", 1),
    }
    assert shapes[1] == {
        "tags": ("float32", 1, 12, 3),
        "tags_shape": ("int32", 3),
        "weights": ("float32", 1, 12, 12),
        "weights_shape": ("int32", 3),
        "whole": ("float32", 1, 8),
        "status": ("int32", 1),
    }


@pytest.mark.parametrize(
    ("word", "value", "length", "status"),
    [(49, 1, 2, 0), (1, 1, 0, 1), (1, 1, 13, 1), (50, 1, 2, 2), (-1, 1, 2, 2), (1, np.nan, 2, 2)],
)
def test_a_host_gets_a_status_and_may_leave_anything_past_a_length(
    file, word, value, length, status
):
    words, values = np.full((1, 12), 999, "int32"), np.full((1, 12, 5), np.nan, "float32")
    words[0, :2], values[0, :3] = word, value
    lengths = {"words_length": np.int32([length]), "values_length": np.int32([3])}
    found = file.file.run("predict", words=words, values=values, **lengths)
    assert found["status"] == status
    if not status:
        assert found["weights_shape"].tolist() == [1, 2, 3]
        assert found["tags"][0, :2].all() and not found["tags"][0, 2:].any()


def test_inputs_may_come_by_name_as_lists_or_with_no_rows(file):
    words, values = inputs(4, 4)
    named = file.predict({"values": values.tolist(), "words": words.astype(float)})
    np.testing.assert_array_equal(named["tags"], file.predict([words, values])["tags"])
    assert file.predict([words[:0], values[:0]])["whole"].shape == (0, 8)


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (
            inputs(13, 2),
            "13 steps; this file takes 1 to 12. Export it with a larger max_source_length",
        ),
        (ids(3, 4), "takes a list of"),
        ([ids(2, 4), normal(3, 4, 5)], "equally many rows"),
        ([ids(3, 4), normal(3, 4, 6)], r"shape \(rows, steps, 5\); got \(3, 4, 6\)"),
        ([ids(3, 4) + 0.5, normal(3, 4, 5)], "whole numbers"),
        ([ids(3, 4) + 2**32, normal(3, 4, 5)], "fit in int32"),
        ([[[1], [50]], normal(2, 4, 5)], "Row 1 has an id outside"),
        ([[[1], [2, 3]], normal(2, 4, 5)], "unequal sizes"),
        ([[["a"]], normal(1, 4, 5)], "array of numbers"),
    ],
)
def test_predict_refuses_what_the_file_cannot_take(file, x, message):
    with pytest.raises(ValueError, match=message):
        file.predict(x)


@pytest.mark.parametrize(
    ("quantize", "saved", "atol"),
    [pytest.param("float16", 1.2, 1e-3, marks=pytest.mark.exhaustive), ("int8", 1.6, 0.02)],
)
def test_rounded_files_are_smaller_and_close(export, report, model, quantize, saved, atol):
    rounded = export(quantize, inputs(9, 6))
    assert report.size - rounded.size > saved * model.count_params()
    assert_as_keras(kseq.runtime.load(rounded.path), model, inputs(7, 5, seed=1), atol)


@pytest.mark.parametrize("check", [None, [[[3, 4]], normal(1, 2, 5)]], ids=["probes", "unpadded"])
def test_a_file_that_ignores_a_mask_is_refused(export, check):
    def spoil(file):
        for subgraph, operator in file.operators(Op.NOT_EQUAL):
            if subgraph.tensors[operator.inputs[0]].type == 2:  # Of ids: none is padding now.
                rewrites._replace_input(operator, 1, file.add_constant(subgraph, np.int32([-1])))

    with pytest.raises(ExportError, match="disagrees"):
        export("int8", check, spoil)


def test_a_fault_in_the_rounding_is_refused(export, monkeypatch):
    def too_large(*arguments, rounded=rewrites._quantize):
        integers, scales, columns = rounded(*arguments)
        return integers, 2 * scales, columns

    monkeypatch.setattr(rewrites, "_quantize", too_large)
    with pytest.raises(ExportError, match="disagrees"):
        export("int8", inputs(9, 6))


def test_a_model_that_is_defined_only_on_its_check_inputs_exports(tmp_path):
    amounts = keras.Input((40,))
    model, check = keras.Model(amounts, ops.log(amounts)), 1 + abs(normal(5, 40))
    with pytest.raises(ExportError, match=r"not finite.*give check"):
        to_tflite(model, tmp_path / "m.tflite")
    report = to_tflite(model, tmp_path / "m.tflite", check=check)
    assert report.on_probes is None
    assert_as_keras(kseq.runtime.load(report.path), model, check)


class Summer(keras.Model):
    def __init__(self):
        super().__init__()
        self.embed, self.read = layers.Embedding(50, 8), layers.SimpleRNN(8, return_state=True)
        self.scale = layers.Dense(8)

    def call(self, x):
        steps = self.embed(x["words"]) * x["weights"][..., None]
        _, state = self.read(steps)
        return [state * self.scale(x["extra"]), [steps, ops.sum(x["words"], axis=1) > 99]]


class Looper(keras.Model):
    def call(self, x):
        return sum(x[:, step] for step in range(x.shape[1]))


def summed(steps):
    return {"words": ids(3, steps), "weights": normal(3, steps), "extra": normal(3, 6)}


def built(model, x):
    model(x)
    return model


def sequential(shape, *stack, **options):
    return keras.Sequential([keras.Input(shape, **options), *stack])


@pytest.mark.parametrize(
    ("make", "options", "message"),
    [
        (lambda: sequential((None, 2), layers.GRU(2)), {}, "as max_source_length"),
        (lambda: sequential((None, 2), layers.GRU(2)), {"max_source_length": 0}, "from 2 on"),
        (
            lambda: sequential((4, 2), layers.Flatten(), layers.Dense(1)),
            {"max_source_length": 9},
            "one length only",
        ),
        (lambda: sequential((4, 2), layers.GRU(2, stateful=True), batch_size=1), {}, "stateful"),
        (lambda: sequential((1,), layers.Hashing(4), dtype="string"), {}, "is a string"),
        (lambda: sequential((None, None, 3), layers.Dense(1)), {}, "only the axis after"),
        (lambda: sequential((2,), layers.Lambda(ops.log)), {}, "not finite.*give check"),
        (lambda: sequential((2,), layers.Embedding(5, 2)), {"check": [[1, 5]]}, "Keras fails"),
        (lambda: sequential((2,), layers.Dense(1), name="a"), {"check": normal(0, 2)}, "no rows"),
        (
            lambda: sequential((None, 2), layers.Dense(1)),
            {"check": normal(1, 9, 2), "max_source_length": 4},
            "9 steps, but max_source_length is 4",
        ),
        (
            lambda: sequential((None, 2), layers.Dense(1), name="length"),
            {"max_source_length": 4},
            "two inputs named length",
        ),
        (Summer, {"check": summed(3)}, "not built"),
        (
            lambda: built(Looper(), normal(1, 3)),
            {"check": normal(1, 3), "max_source_length": 4},
            "traced",
        ),
        (lambda: built(Summer(), summed(3)), {}, "declares no inputs. Give check"),
    ],
)
def test_what_cannot_be_exported_is_refused_with_the_mend(make, options, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        to_tflite(make(), tmp_path / "m.tflite", **options)
    assert not list(tmp_path.iterdir())


@pytest.fixture
def command(monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)
    return functools.partial(run_command, monkeypatch=monkeypatch, capsys=capsys)


def test_commands_refuse_in_one_line(command, report, tmp_path):
    sequential((None, 2), layers.Dense(1)).save("m.keras")
    sequential((2,), layers.Lambda(lambda x: x)).save("code.keras")
    np.save("objects.npy", np.array([{}]))
    for line, message in [
        (f"predict {report.path}", "kseq.runtime.load"),
        (f"evaluate {report.path} m.keras", "kseq.runtime.load"),
        ("predict m.keras", "can only export"),
        ("export m.keras m.tflite", "--max-source-length"),
        ("export m.keras m.tflite --max-length 9", "--max-source-length"),
        ("export m.keras m.tflite --beam 2", "--beam is not an option"),
        ("export m.keras m.tflite --check objects.npy", "numpy.save"),
        ("export code.keras m.tflite", "holds Python code"),
    ]:
        status, out, err = command(line)
        assert (status, out, err.count("\n")) == (2, "", 1)
        assert message in err


@pytest.mark.exhaustive
def test_the_command_exports_a_trained_model_that_runs_without_tensorflow(command):
    model = keras.Sequential([keras.Input((None,)), layers.Embedding(50, 32, mask_zero=True)])
    for layer in (layers.LSTM(32, dropout=0.1), layers.Dense(1, "sigmoid")):
        model.add(layer)
    model.compile("adam", "binary_crossentropy")
    x = ids(300, 9)
    model.fit(x, x[:, 0] > 25, epochs=20, verbose=0)
    model.save("m.keras")
    np.save("x.npy", x)
    status, out, _ = command("export m.keras m.tflite --max-source-length 20 --check x.npy")
    assert (status, "check inputs" in out) == (0, True)
    assert_as_keras(kseq.runtime.load("m.tflite"), model, x, atol=0.02)
    out, _ = process("inspect", "m.tflite", without=["keras", "tensorflow"]).communicate()
    assert b"1 to 20 steps" in out


@pytest.mark.exhaustive
def test_a_subclass_takes_its_shapes_from_the_check_and_ties_lengths(tmp_path):
    model = built(Summer(), summed(5))
    file = kseq.runtime.load(
        to_tflite(model, tmp_path / "m.tflite", None, summed(5), max_source_length=9).path
    )
    assert file.file.manifest["lengths"] == {
        "length": {"inputs": ["words", "weights"], "min": 1, "max": 9}
    }
    for steps in (1, 7, 9):
        assert_as_keras(file, model, summed(steps))
    with pytest.raises(ValueError, match="equally many steps"):
        file.predict(summed(5) | {"words": ids(3, 4)})


@pytest.mark.exhaustive
def test_the_shortest_input_is_found_and_strided_outputs_keep_their_length(tmp_path):
    model = sequential(
        (None, 3),
        layers.Conv1D(8, 3),
        layers.BatchNormalization(),
        layers.MaxPooling1D(2),
        layers.SeparableConv1D(8, 3, padding="same"),
        layers.Conv1D(8, 2, padding="causal", dilation_rate=2),
        layers.SimpleRNN(4, return_sequences=True, go_backwards=True),
    )
    file = kseq.runtime.load(
        to_tflite(model, tmp_path / "m.tflite", None, max_source_length=20).path
    )
    for steps in (4, 7, 20):
        assert_as_keras(file, model, normal(2, steps, 3))
    with pytest.raises(ValueError, match="takes 4 to 20"):
        file.predict(normal(1, 3, 3))


@pytest.mark.exhaustive
@pytest.mark.parametrize(("steps", "policy"), [(None, "float32"), (7, "mixed_float16")])
def test_each_kind_of_attention(steps, policy, tmp_path):
    def make():
        words = keras.Input((steps,), dtype="int64")
        x = layers.Embedding(50, 32, mask_zero=True, embeddings_initializer="he_normal")(words)
        x = layers.AdditiveAttention()([x, x], use_causal_mask=True)
        x = x + layers.MultiHeadAttention(2, 16, dropout=0.1)(x, x, use_causal_mask=True)
        x = x + layers.GroupQueryAttention(8, 4, 2)(x, x, use_causal_mask=True)
        x = layers.TimeDistributed(layers.Dense(32, "gelu"))(layers.LayerNormalization()(x))
        return keras.Model(words, layers.LSTM(32, return_state=True)(x))

    keras.config.set_dtype_policy(policy)
    try:
        model = make()
    finally:
        keras.config.set_dtype_policy("float32")
    (wide := make()).set_weights(model.get_weights())
    report = to_tflite(model, tmp_path / "m.tflite", max_source_length=None if steps else 12)
    for count in [steps] if steps else [1, 7, 12]:
        assert_as_keras(kseq.runtime.load(report.path), wide, ids(3, count), atol=0.05)


def test_a_glitch_in_the_check_inputs_hides_no_fault(tmp_path):
    keras.utils.set_random_seed(0)
    model = keras.Sequential([keras.Input((64,)), layers.Dense(64)])
    x = normal(40, 64)
    x[3, 2] = 65535
    report = to_tflite(model, tmp_path / "m.tflite", check=x)
    assert report.on_inputs.errors["worst input's error"][0] < 0.05
    # The file's outputs now differ from Keras's by 0.3, and the clean ones' spread is about 1.
    model.layers[0].bias.assign(np.full(64, 0.3))
    plan = tflite.plan_for(model, check=x)
    errors = plan.compare(kseq.runtime.load(report.path), plan.prepare(x), "int8", False).errors
    assert errors["mean error"][0] == pytest.approx(0.3, rel=0.15)
