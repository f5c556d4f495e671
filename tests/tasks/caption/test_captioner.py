import keras
import numpy as np
import pytest
from keras import ops
from PIL import Image

import kseq
from kseq.networks import RecurrentDecoder
from kseq.tasks.caption.contract import flags
from kseq.tasks.caption.data import read_captions, read_image
from kseq.tasks.caption.model import coverage_loss
from tests.helpers import run_command


@pytest.mark.slow
class TestCaptioner(kseq.testing.CaptionerContract):
    def make_model(self, codec):
        # Wide enough to be rounded; and its padding tells the top from the bottom.
        convolutions = [keras.layers.Conv2D(64, 3, 2, "same", activation="relu") for _ in range(3)]
        decoder = RecurrentDecoder(codec.vocabulary_size, 32, cell="gru", attention="bahdanau")
        backbone, weights = (
            keras.Sequential(convolutions),
            {"coverage_weight": 0.1, "naming_weight": 0.5},
        )
        return kseq.Captioner(backbone, decoder, codec, **weights)

    def test_it_describes_new_pictures_and_plots_each_word(self, trained):
        images, captions = flags(12, seed=2)
        assert trained.predict(images) == captions
        references = [[one, "other"] for one in captions]
        assert kseq.evaluation.evaluate_captions(trained, images, references).chrf == 100
        with pytest.raises(ValueError, match="one picture, not a list"):
            trained.predict(images[0])
        titles = [axes.get_title() for axes in trained.plot_attention(images[0]).axes]
        assert " ".join(titles).split()[::2] == captions[0].split()

    def test_commands_take_images_and_tables(self, trained, tmp_path, monkeypatch, capsys):
        monkeypatch.chdir(tmp_path)
        trained.save("model.keras")
        (image,), (caption,) = flags(1, seed=3)
        Image.fromarray(image).save("a.png")
        (tmp_path / "a.csv").write_text(f"Path;Caption\na.png;{caption}\n")
        out = run_command("predict model.keras a.png a.csv -", monkeypatch, capsys, b"a.png")[1]
        assert out == f"{caption}\n" * 3

    def test_int8_rounds_the_convolutions(self, trained, tmp_path):
        kseq.testing.contract.skip_without_tensorflow()
        kseq.export.to_tflite(trained, tmp_path / "model.tflite", "int8", check=self.inputs())
        file = kseq.runtime.load(tmp_path / "model.tflite").file
        tensors = file.interpreter.get_tensor_details(file.signatures["generate"]._subgraph_index)
        filters = [one for one in tensors if one["shape"].tolist() == [64, 3, 3, 64]]
        assert sum(one["dtype"] == np.int8 for one in filters) == 2


def test_coverage_loss_sums_over_steps_and_skips_padding():
    attention = ops.array([[[0.7, 0.2, 0.1, 0], [0.1, 0.6, 0.3, 0], [1, 0, 0, 0]]])
    loss = coverage_loss(attention, ops.array([[1, 1, 0]]), ops.array([[1, 1, 1, 0]]))
    assert 2 * float(loss) == pytest.approx(0.44)


GREY = np.arange(0, 240, 20, dtype="uint8").reshape(3, 4)


def turned(path):
    exif = Image.Exif()
    exif[0x0112] = 6  # A viewer turns it clockwise.
    Image.fromarray(np.rot90(GREY)).save(path, exif=exif)


def transparent(path):
    Image.fromarray(np.dstack([0 * GREY] * 3 + [255 - GREY])).save(path)


@pytest.mark.parametrize(
    "save",
    [
        lambda path: Image.fromarray(GREY).save(path),
        lambda path: Image.fromarray(GREY).convert("P").save(path),
        lambda path: Image.fromarray(GREY.astype("uint16") * 257).save(path),
        lambda path: Image.fromarray(GREY.astype("uint16") * 257).save(path, "PPM"),
        turned,
        transparent,
    ],
    ids=["grey", "palette", "16 bits", "16-bit PGM", "turned", "transparent"],
)
def test_a_picture_is_read_as_a_viewer_shows_it(save, tmp_path):
    save(tmp_path / "a.png")
    np.testing.assert_array_equal(read_image(tmp_path / "a.png"), np.dstack([GREY] * 3))


@pytest.mark.parametrize("name", ["absent.png", "cut.png", "table.csv", "."])
def test_an_unreadable_picture_is_named_with_its_table_and_line(name, tmp_path):
    Image.fromarray(flags(1)[0][0]).save(tmp_path / "a.png")
    (tmp_path / "cut.png").write_bytes((tmp_path / "a.png").read_bytes()[:200])
    (tmp_path / "table.csv").write_text(f"path,caption\na.png,one\n\n{name},two\n")
    with pytest.raises(ValueError, match=r"table\.csv, line 4: Cannot read the image"):
        read_captions(tmp_path / "table.csv")
