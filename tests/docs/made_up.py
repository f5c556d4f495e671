"""The files and variables that the documentation and the examples take for granted."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile
from PIL import Image

import kseq
from examples.forecast_bikes import WEATHER
from kseq.tasks.caption.contract import flags
from kseq.tasks.parse.contract import number_trees
from kseq.tasks.speech.contract import whistled, whistles
from kseq.testing.number_words import number_words
from tests.stored import chat
from tests.stored.files import FOLDER as STORED
from tests.stored.files import FOLDERS
from tests.stored.recipes import priced_sales

SPLITS = {"train": 120, "dev": 150, "test": 4, "sample": 300}


def write_files(folder):
    for write in (_texts, _labels, _tables, _sounds, _pictures):
        write(folder)
    np.save(folder / "x_valid.npy", _ids())


def copy_stored(name, path):
    shutil.copy(next(found for folder in FOLDERS for found in folder.glob(name)), path)


def stored_model(task="seq2seq"):
    return kseq.load_model(STORED / f"{task}.keras", compile=False)


def variables():
    """They are read from the files, so call it in their folder."""
    sources, targets = kseq.read_pairs("train.en", "train.de")
    dev_sources, dev_targets = kseq.read_pairs("dev.en", "dev.de")
    dev_texts, dev_labels = kseq.read_labelled("reviews.csv")
    dev_images, dev_captions = kseq.read_captions("captions.csv")
    samples, _ = whistled("low high")
    return {
        **{"kseq": kseq, "sources": sources[:4], "targets": targets[:4]},
        **{"dev_sources": dev_sources, "dev_targets": dev_targets},
        **{"dev_texts": dev_texts, "dev_labels": dev_labels},
        **{"dev_images": dev_images, "dev_captions": dev_captions},
        **{"dev_lines": dev_sources, "test_lines": dev_sources[:4]},
        **{"approved_lines": targets, "allowed_lines": targets, "german_sentences": targets},
        **{"texts": sources, "keywords": targets},
        **{"x_train": _ids(), "y_train": _ids()[:, 0] % 2, "x_valid": _ids(), "x_test": _ids()},
        **{"samples": samples, "microphone": np.array_split(samples, 3)},
        **{"table": kseq.read_table("sales.csv"), "new_rows": pd.read_csv("sales.csv")},
    }


def _ids():
    return np.random.default_rng(0).integers(1, 6, (8, 4), "int32")


def _write(path, lines):
    Path(path).write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")


def _texts(folder):
    for seed, (split, count) in enumerate(SPLITS.items()):
        for side, lines in zip(("en", "de"), number_words(count, seed), strict=True):
            _write(folder / f"{split}.{side}", lines)
            pd.Series(lines).to_csv(folder / f"{split}.{side}.gz", index=False, header=False)
        _write(folder / f"{split}.trees", number_trees(count // 4, seed)[1])
    english, german = number_words(40)
    _write(folder / "messages.txt", [*english, *["see you on monday", "see you on friday"] * 3])
    _write(folder / "chats.jsonl", (json.dumps({"messages": x}) for x in chat.conversations(40)))
    _write(folder / "approved.txt", german)
    _write(folder / "terms.tsv", ["two\tZwo"])
    for name in ("strings.txt", "test.txt"):
        _write(folder / name, ["one two", "five"])
    chats = pd.DataFrame({"context": english * 2, "response": german * 2})
    for name in ("chats.csv", "test-chats.csv"):
        chats.to_csv(folder / name, index=False)


def _labels(folder):
    english, german = number_words(40)
    labels = ["has one" if "one" in line else "lacks one" for line in english]
    reviews = pd.DataFrame({"text": english, "label": labels})
    for name in ("reviews.csv", "test-reviews.csv"):
        reviews.to_csv(folder / name, index=False)
    pd.DataFrame({"text": english, "label": [",".join(x.split()[:2]) for x in german]}).to_csv(
        folder / "topics.csv", index=False
    )
    reviews.assign(label=list(map(len, english))).to_csv(folder / "ratings.csv", index=False)
    reviews.assign(question=english, answer=german).to_csv(folder / "answers.csv", index=False)
    rows = []
    for words, tags in zip(english, german, strict=True):
        for place, (word, tag) in enumerate(zip(words.split(), tags.split(), strict=True), 1):
            rows.append("\t".join([str(place), word, "_", tag, *"______"]))
        rows.append("")
    _write(folder / "train.conllu", rows)
    named = [
        json.dumps({"text": line, "spans": [[0, len(line.split()[0]), "ODD"]]}) for line in english
    ]
    for name in ("names", "dev-names", "test-names"):
        _write(folder / f"{name}.jsonl", named)


def _tables(folder):
    # With the columns of the stored forecaster, and rows to forecast.
    sales = priced_sales(160)
    is_past = sales["date"] < "2024-05-01"
    sales[~is_past].to_csv(folder / "later.csv", index=False)
    sales = sales.assign(sales=sales["sales"].where(is_past))[sales["date"] < "2024-05-06"]
    sales.to_csv(folder / "sales.csv", index=False)
    sales.to_excel(folder / "sales.xlsx", index=False)

    random, times = np.random.default_rng(0), pd.date_range("2012-01-01", periods=2400, freq="h")
    noise = {name: random.random(2400) for name in ["holiday", "workingday", *WEATHER]}
    demand = 100 + times.hour + random.integers(5, size=2400)
    bikes = {"dteday": times.date, "hr": times.hour, "cnt": demand, **noise}
    pd.DataFrame(bikes).to_csv(folder / "hour.csv")
    wide = pd.DataFrame(np.reshape(demand, (4, 600)))
    wide.iloc[:, :-48].to_csv(folder / "Hourly-train.csv")
    wide.iloc[:, -48:].to_csv(folder / "Hourly-test.csv")
    times = pd.date_range("2012-03-01", periods=2400, freq="30min", tz="UTC")
    victoria = {"time_utc": times, "demand": demand, "temperature": noise["temp"]}
    pd.DataFrame(victoria).to_csv(folder / "vic_elec.csv")


def _sounds(folder):
    clips, texts = whistles(12)
    for number, clip in enumerate(clips):
        soundfile.write(folder / f"{number}.wav", *clip)
    rows = [f"{number}.wav\t{text}" for number, text in enumerate(texts)]
    soundfile.write(folder / "long.wav", np.tile(clips[0][0], 4), clips[0][1])
    commands = ["long.wav\tlights on", "long.wav\tlights off"]
    _write(folder / "train.tsv", ["path\ttext", *rows, *commands])
    _write(folder / "test.tsv", ["path\ttext", *rows[:4]])
    _write(folder / "commands.tsv", ["path\ttext", *[f"{n}.wav\tlights on" for n in range(3)]])
    _write(folder / "phrases.txt", ["low high", "middle"])
    for name in ("hello.wav", "a.wav", "talk.mp3"):
        soundfile.write(folder / name, *whistled("low high"))


def _pictures(folder):
    images, captions = flags(20)
    names = ["beach.jpg", "park.png", *(f"{number}.png" for number in range(18))]
    for name, image in zip(names, images, strict=True):
        Image.fromarray(image).save(folder / name)
    for name in ("captions.csv", "dev-captions.csv", "test-captions.csv"):
        pd.DataFrame({"path": names, "caption": captions}).to_csv(folder / name, index=False)
