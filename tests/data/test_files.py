import pytest

from kseq.data.files import atomic_write, check_writable


def test_a_file_is_replaced_through_its_link_only_on_success(tmp_path):
    real, link = tmp_path / "real", tmp_path / "link"
    real.write_text("old")
    link.symlink_to(real)
    with pytest.raises(OSError, match="disk full"), atomic_write(link) as scratch:
        scratch.write_text("half")
        raise OSError("disk full")
    assert real.read_text() == "old"
    with atomic_write(link) as scratch:
        scratch.write_text("new")
    assert (real.read_text(), link.is_symlink(), len(list(tmp_path.iterdir()))) == ("new", True, 2)


@pytest.mark.parametrize(
    ("name", "message"),
    [("model.h5", r"end in \.keras"), ("no/m.keras", "make the folder"), ("d.keras", "a folder")],
)
def test_a_path_that_cannot_be_written_is_refused(tmp_path, name, message):
    (tmp_path / "d.keras").mkdir()
    with pytest.raises((ValueError, OSError), match=message):
        check_writable(tmp_path / name, ".keras")
