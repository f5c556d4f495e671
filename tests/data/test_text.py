import gzip

import pytest

from kseq.data import read_lines

LINES = [
    "Zwei weiße Männer überqueren die Straße.",
    "",
    "Ein Café kostet 3 €.",
    "„Grüße“, sagt sie.",
]
TEXT = "\n".join(LINES) + "\n"


@pytest.fixture
def read(tmp_path):
    def read(content, encoding=None):
        (tmp_path / "file.txt").write_bytes(content)
        return read_lines(tmp_path / "file.txt", encoding=encoding)

    return read


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("wrap", [bytes, gzip.compress])
def test_a_file_as_people_save_it_reads_like_clean_utf8(read, encoding, line_end, wrap):
    assert read(wrap(TEXT.replace("\n", line_end).encode(encoding))) == LINES


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        ("", []),
        ("\n", [""]),
        ("a", ["a"]),
        ("a\n\n", ["a", ""]),
        ("a\u2028b\x0cc\x85d\x1ce\vf\n", ["a\u2028b\x0cc\x85d\x1ce\vf"]),
        ("a\rb\nc\r\n", ["a\rb", "c"]),
        ("😀\n", ["😀"]),
        ("# coding: cp1252 é\n", ["# coding: cp1252 é"]),
    ],
)
def test_only_line_ends_split_lines(read, text, lines):
    assert read(text.encode()) == lines


@pytest.mark.parametrize("encoding", ["cp1251", "utf-16-le"])
def test_another_encoding_is_refused_until_it_is_named(read, encoding):
    text = "Собака бежит по траве, а кошка спит."
    with pytest.raises(ValueError, match=r"file\.txt is not text .* name its encoding"):
        read(text.encode(encoding))
    assert read(text.encode(encoding), encoding) == [text]


@pytest.mark.parametrize("name", ["utf-8-sig", "UTF8"])
def test_a_named_encoding_drops_the_byte_order_mark(read, name):
    assert read(TEXT.encode("utf-8-sig"), name) == LINES


def test_a_long_word_is_no_sign_of_a_wrong_encoding(read):
    line = "Er sitzt mit übereinandergeschlagenen Beinen."
    assert read(line.encode("cp1252")) == [line]


def test_one_stray_byte_does_not_garble_a_utf8_file(read):
    with pytest.raises(ValueError, match="not text"):
        read(("Zwei weiße Männer sind in der Nähe vieler Büsche.\n" * 50).encode() + b"caf\xe9\n")


def test_a_cut_gzip_file_is_refused(read):
    with pytest.raises(ValueError, match="damaged gzip"):
        read(gzip.compress(TEXT.encode())[:-9])
