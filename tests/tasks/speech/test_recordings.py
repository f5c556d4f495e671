"""Tables of recordings."""

import pytest

import kseq


@pytest.mark.parametrize(
    "text",
    [
        "path\ttext\na/b.wav\tgo, now\n",
        'Recordings\r\n\r\nText;Speaker;PATH\r\n"go,  now";7;a\\b.wav\r\n;;\r\n',
        'path,text,split\na/b.wav,"go, now",train\n',
    ],
)
def test_manifests_as_people_save_them(tmp_path, text):
    (tmp_path / "m.csv").write_bytes(text.encode("utf-8-sig"))
    assert kseq.read_recordings(tmp_path / "m.csv") == ([tmp_path / "a/b.wav"], ["go, now"])


def test_a_manifests_splits_are_not_mixed_in_silence(tmp_path):
    path = tmp_path / "m.csv"
    path.write_text("path,text,split\na,one,train\nb,two,Test\n")
    assert kseq.read_recordings(path, "test")[1] == ["two"]
    with pytest.raises(ValueError, match=r"several splits, such as test, train.*--split"):
        kseq.read_recordings(path)
    with pytest.raises(ValueError, match="no rows of the split 'dev'"):
        kseq.read_recordings(path, "dev")
    path.write_text("path,text\na,one, two\n")
    with pytest.raises(ValueError, match=r"line 2.*Put quotes"):
        kseq.read_recordings(path)
