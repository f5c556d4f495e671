import gzip

import pytest

from kseq.data.text import read_lines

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


@pytest.mark.parametrize(
    ("encoding", "line"),
    [
        ("cp1251", "Собака бежит по траве, а кошка спит."),
        ("koi8-r", "Собака бежит по траве, а кошка спит."),
        ("mac-roman", "Très agréable, même en été."),
        ("mac-roman", "Zwei Männer überqueren die Straße."),
        ("cp1250", "Příliš žluťoučký kůň běží přes řeku a večer spí."),
        ("cp1253", "Ο σκύλος τρέχει στο γρασίδι και η γάτα κοιμάται."),
        ("shift_jis", "犬が公園を走っています。"),
        ("gbk", "两只狗在公园里跑步，一只猫在睡觉。"),
        ("cp1252", "2024-01-01;12 €\n2024-01-02;15 €"),
        ("cp1252", "2024-01-01,£12\n2024-01-02,£15"),
        ("cp1252", "Datum;Größe" + "\n2024-01-01;12" * 200),
        ("utf-16", "Ein Café"),
    ],
)
def test_another_encoding_is_found_and_reported(read, encoding, line):
    with pytest.warns(UserWarning, match=r"file\.txt is not UTF-8, and was read as .*--encoding"):
        assert read(f"plain\n{line}\n".encode(encoding)) == ["plain", *line.split("\n")]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("encoding", ["utf-16-le", "cp437", "iso-8859-2"])
def test_a_named_encoding_is_taken_without_a_word(read, encoding):
    assert read("Grüße\n".encode(encoding), encoding) == ["Grüße"]


def test_an_accent_is_found_after_megabytes_of_ascii(read):
    lines = ["The same plain line."] * 100_000 + LINES
    assert read("\n".join(lines).encode("cp1252")) == lines


@pytest.mark.parametrize("name", ["utf-8-sig", "UTF8"])
def test_a_named_encoding_drops_the_byte_order_mark(read, name):
    assert read(TEXT.encode("utf-8-sig"), name) == LINES


def test_a_long_word_is_no_sign_of_a_wrong_encoding(read):
    line = "Er sitzt mit übereinandergeschlagenen Beinen."
    assert read(line.encode("cp1252")) == [line]


@pytest.mark.parametrize("line", ["Zwei weiße Männer.", "Собака спит.", "犬が走る。"])
@pytest.mark.parametrize(("before", "after"), [(50, 0), (0, 50), (1, 0), (20_000, 1)])
def test_one_stray_byte_does_not_garble_a_utf8_file(read, line, before, after):
    good = f"{line}\n".encode()
    with pytest.raises(ValueError, match=f"line {before + 1} is not .*(UTF|utf)-8"):
        read(good * before + b"caf\xe9\n" + good * after)


def test_a_cut_gzip_file_is_refused(read):
    with pytest.raises(ValueError, match="damaged gzip"):
        read(gzip.compress(TEXT.encode())[:-9])
