"""A tiny model of each task, briefly trained on toy data. Each is wide enough for int8 to round.

The inputs that are files lie in the first format's folder.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import keras
import numpy as np

import kseq
from kseq.data import CaptionCodec, TextReader, TreeCodec
from kseq.data.speech import Augmentation
from kseq.data.tokenizers.byte_pairs import BytePairTokenizer
from kseq.data.tokenizers.tokenizer import Tokenizer
from kseq.layers import LocationAwareAttention, SpecAugment, TransformerStyle
from kseq.networks import (
    BertEncoder,
    ForecastNetwork,
    MlpEncoder,
    RecurrentDecoder,
    RecurrentEncoder,
    SpeechFrontEnd,
    StreamingConvEncoder,
    StreamingRecurrentEncoder,
    TransformerDecoder,
    TransformerEncoder,
    TreeDecoder,
    VoiceDetector,
    WhisperFrontEnd,
)
from kseq.search import Beam, CtcBeam
from kseq.tasks.caption.contract import flags
from kseq.tasks.forecast.contract import HORIZON, shop_sales
from kseq.tasks.parse.contract import number_trees
from kseq.tasks.parse.data.codec import CLOSE
from kseq.tasks.speech.contract import PITCHES, whistles
from kseq.tasks.speech.data.whisper_ids import (
    MAX_NEW_TOKENS,
    MAX_PROMPT,
    TIMESTAMPS_PER_SECOND,
    WhisperIds,
)
from kseq.testing.number_words import number_words
from tests.helpers import small_embedder
from tests.stored.files import NEWEST, load_keras_file, said

LIMITS = {"max_source_length": 32, "max_target_length": 32}
NUMBERS = ["one two three", "five", "four four one five two", "three one", "two five four"]
WHISTLES = ["low-high.wav", "middle.wav", "high-middle-low.wav"]
WORDS = ["said-low-high.wav", "said-middle.wav", "said-high-middle-low.wav"]
PICTURES = ["flag-1.png", "flag-2.png", "flag-3.png"]
TABLE = "forecast.csv"
ROWS_OF_IDS = [[1, 2, 3, 4], [5, 1, 2, 0], [3, 3, 0, 0], [2, 5, 5, 1]]


@dataclass(frozen=True)
class Recipe:
    train: Callable[[], Any]
    inputs: list[Any]
    has_float_file: bool = False
    export_options: dict[str, Any] = field(default_factory=dict)


def fitted(model, x, y=None, steps=300):
    model.fit(x, y, steps=steps, batch_size=32, bfloat16=False, verbose=0)
    return model


def transformer_encoder():
    return TransformerEncoder(32, 1, 2, hidden_units=64, dropout=0.0)


def seq2seq():
    # Some lines are written as sentences, so that a text can be split into them.
    sources, targets = (
        [f"{line.capitalize()}." if number % 3 == 0 else line for number, line in enumerate(side)]
        for side in number_words(1920)
    )
    tokenizer = Tokenizer.learn(sources + targets, "subword", 310)
    decoder = TransformerDecoder(tokenizer.vocabulary_size, 32, 1, 2, hidden_units=64, dropout=0.0)
    options = {"copy_wordless": True, "split_sentences": True, "is_translator": True, **LIMITS}
    model = kseq.Seq2Seq(transformer_encoder(), decoder, tokenizer, tokenizer, **options)
    fitted(model, sources, targets, steps=1200).remember("three one", "fünf")
    return model


def reply():
    contexts, german = number_words(640)
    replies = [f"{min(line.split())} {max(line.split())}" for line in german]
    tokenizer = Tokenizer.learn(contexts + replies, "word")
    encoders = transformer_encoder(), transformer_encoder()
    return fitted(
        kseq.Replier(*encoders, tokenizer, replies, units=32, **LIMITS), contexts, replies
    )


def embed():
    return small_embedder(32, max_length=31)


def multi_label():
    texts = number_words(640)[0]
    labels = [[name for name in ("one", "five") if name in text] or ["neither"] for text in texts]
    model = kseq.MultiLabelClassifier.from_encoder(small_embedder(32, 31), texts, labels)
    return fitted(model, texts, labels, steps=150)


def regress():
    texts = number_words(640)[0]
    counts = [text.count("e") for text in texts]
    model = kseq.Regressor.for_data(texts, counts, max_source_length=64)
    return fitted(model, texts, counts, steps=150)


def classify():
    texts = number_words(640)[0]
    labels = ["has one" if "one" in text else "lacks one" for text in texts]
    reader = TextReader(Tokenizer.learn(texts, "character"), max_length=32)
    encoder = RecurrentEncoder(32, cell=keras.layers.GRUCell(32))
    model = kseq.Classifier(encoder, reader, labels, units=32, table_columns="numbers,kind")
    fitted(model, texts, labels, steps=150).remember("five", "has one")
    return model


def tag():
    sentences, names = number_words(640)[0], ["O", "B-ODD", "I-ODD", "B-TWO"]
    tags = [
        [{"two": "B-TWO", "four": "O"}.get(word, "I-ODD") for word in sentence.split()]
        for sentence in sentences
    ]
    tokenizer = Tokenizer.learn(sentences, "word")
    encoder = BertEncoder(
        tokenizer.vocabulary_size, 32, 1, 2, 32, max_length=16, start_id=1, end_id=2
    )
    return fitted(
        kseq.Tagger(encoder, TextReader(tokenizer), names, crf=True), sentences, tags, steps=100
    )


def lm():
    words = ["one", "two", "three", "four", "five", "six"]
    lines = [" ".join(words[start:]) for start in np.random.default_rng(0).integers(0, 5, 600)]
    tokenizer = Tokenizer.learn(words, "word", min_rows=1)
    model = kseq.LanguageModel(
        StreamingRecurrentEncoder(32), tokenizer, units=32, window=8, **LIMITS
    )
    return fitted(model, lines, steps=200)


def parse():
    sentences, trees = number_trees(640)
    codec = TreeCodec.learn(trees)
    decoder = TreeDecoder(codec.vocabulary_size, 32, CLOSE, codec.first_word_id)
    model = kseq.Parser(RecurrentEncoder(32, cell="gru"), decoder, codec, max_source_length=16)
    return fitted(model, sentences, trees, steps=150)


def caption():
    images, captions = flags(320)
    codec = CaptionCodec(Tokenizer.learn(captions, "word"), image_size=16, max_target_length=8)
    convolutions = [keras.layers.Conv2D(32, 3, 2, "same", activation="relu") for _ in range(3)]
    decoder = RecurrentDecoder(codec.vocabulary_size, 32, cell="gru", attention="bahdanau")
    return fitted(kseq.Captioner(keras.Sequential(convolutions), decoder, codec), images, captions)


def priced_sales(days, future=0, seed=0):
    table = shop_sales(days, future, seed)[["shop", "date", "offer", "sales"]]
    price = np.random.default_rng(seed).uniform(1, 2, len(table)).round(2)
    return table.assign(price=price, sales=(table["sales"] / price).round(2))


def forecast():
    table, network = priced_sales(300), ForecastNetwork(MlpEncoder(32), units=32, num_layers=1)
    model = kseq.Forecaster.for_data(
        table, "date", "sales", horizon=HORIZON, context=21, id="shop", known=["price", "offer"],
        static="shop", country="GB", networks=network,
    )  # fmt: skip
    return fitted(model, table, steps=600)


def speech_front_end(rate):
    # A mask over a tone's few bands would hide its whole word.
    return SpeechFrontEnd(rate, 32, 8, SpecAugment(0.05, 3, 0.05, 1))


def speech_ctc():
    tokenizer = Tokenizer.learn(PITCHES, "word", min_rows=1)
    model = kseq.CtcRecognizer(speech_front_end(16000), StreamingConvEncoder(32, 2), tokenizer)
    return fitted(model, *whistles(320))


def speech_attention():
    tokenizer = Tokenizer.learn(PITCHES, "word", min_rows=1)
    attention = LocationAwareAttention(filters=4, kernel_size=15)
    model = kseq.AttentionRecognizer(
        speech_front_end(8000),
        StreamingConvEncoder(32, 2, lookahead=2),
        RecurrentDecoder(tokenizer.vocabulary_size, 32, cell="gru", attention=attention),
        tokenizer,
        max_seconds=3,
        max_target_length=16,
        augmentation=Augmentation(silence=1.0, joining=0.2),
    )
    return fitted(model, *whistles(320), steps=600)


def whisper():
    # Byte-pair encoding reaches a word through each of its beginnings.
    merges = [f" {word}"[:end].encode() for word in PITCHES for end in range(2, len(word) + 2)]
    pieces = [bytes([byte]) for byte in range(256)] + merges
    names = "end start en de translate transcribe pad previous no_speech no_stamps first_stamp"
    special = {name: token for token, name in enumerate(names.split(), len(pieces))}
    languages = {code: special.pop(code) for code in ("en", "de")}
    ids = WhisperIds(**special, languages=languages, banned=[], banned_first=[])

    units, shape = 16, {"num_layers": 1, "num_heads": 2, "hidden_units": 64, "dropout": 0.0}
    unplaced = TransformerStyle(activation="gelu", positions="none", head_by_head=True)
    placed = TransformerStyle(
        activation="gelu", positions="learned", max_positions=MAX_PROMPT + MAX_NEW_TOKENS
    )
    model = kseq.Whisper(
        WhisperFrontEnd(units),
        TransformerEncoder(units, style=unplaced, **shape),
        TransformerDecoder(
            ids.first_stamp + 30 * TIMESTAMPS_PER_SECOND + 1,
            units,
            style=placed,
            alignment_heads=[[0, 0], [0, 1]],
            **shape,
        ),
        BytePairTokenizer(pieces),
        ids,
        language="en",
        detector=VoiceDetector(16000),
    )
    model.ensure_built()
    # A checkpoint brings these sinusoids, without which the order of the words is lost.
    angles = np.arange(1500)[:, None] / np.geomspace(4, 400, units // 2)
    model.front_end.positions.set_weights([np.hstack([np.sin(angles), np.cos(angles)])])
    model.front_end.encoded_silence.set_weights([np.zeros((1500, units))])
    # Random filters tell these words apart, and so high a rate would silence them.
    for convolution in model.front_end.convolutions:
        convolution.set_weights([3 * one for one in convolution.get_weights()])
        convolution.trainable = False
    encode = model.encode

    def with_little_silence(*arguments):
        memory, counts = encode(*arguments)
        return memory, keras.ops.minimum(counts, 1)

    texts = whistles(320)[1]
    random = np.random.default_rng(0)
    # A window starts some way before its speech.
    clips = [(np.pad(said(text)[0], (random.integers(4000), 0)), 16000) for text in texts]
    # Untrained attention would not find a second of sound among thirty of silence.
    for stage, steps, rate in [(with_little_silence, 400, 5e-3), (encode, 240, 3e-3)]:
        model.encode = stage
        model.compile(keras.optimizers.Adam(rate, global_clipnorm=1.0))
        model.fit(clips, texts, steps=steps, batch_size=8, bfloat16=False, verbose=0)
    return model


def speech_enrolled():
    random, texts = np.random.default_rng(0), [*PITCHES] * 3
    clips = [(said(text)[0], int(random.integers(15000, 17000))) for text in texts]
    return kseq.EnrolledCommands.enrol(load_keras_file("whisper", NEWEST), clips, texts)


def plain_keras():
    """Names the first of some ids."""
    model = keras.Sequential(
        [
            keras.Input((None,), dtype="int32"),
            keras.layers.Embedding(6, 16, mask_zero=True),
            keras.layers.LSTM(16),
            keras.layers.Dense(6, "softmax"),
        ]
    )
    ids = np.random.default_rng(0).integers(1, 6, (640, 4), "int32")
    model.compile(keras.optimizers.Adam(1e-2), "sparse_categorical_crossentropy")
    model.fit(ids, ids[:, 0], epochs=6, verbose=0)
    return model


RECIPES = {
    "seq2seq": Recipe(seq2seq, [*NUMBERS, "One two. Five three four.", "?!"], True),
    "forecast": Recipe(forecast, [TABLE], True, {"step": True}),
    "speech_ctc": Recipe(speech_ctc, WHISTLES, True, {"search": CtcBeam(4)}),
    "reply": Recipe(reply, NUMBERS, True, {"num_results": 3}),
    "embed": Recipe(embed, NUMBERS, True),
    "whisper": Recipe(whisper, WORDS, True, {"search": Beam(2, length_ratio=0.1)}),
    "speech_attention": Recipe(speech_attention, WHISTLES),
    "speech_enrolled": Recipe(speech_enrolled, [f"said-{word}.wav" for word in PITCHES]),
    "classify": Recipe(classify, NUMBERS),
    "multi_label": Recipe(multi_label, NUMBERS),
    "regress": Recipe(regress, NUMBERS),
    "tag": Recipe(tag, NUMBERS),
    "lm": Recipe(lm, ["one", "two three", "four five", "three"]),
    "parse": Recipe(parse, NUMBERS),
    "caption": Recipe(caption, PICTURES),
    "keras": Recipe(plain_keras, ROWS_OF_IDS, export_options={"max_source_length": 8}),
}
