"""No encoding is guessed, so no edit damages a file."""

import pytest

from agentsensors import batch_patch_tool

UNDECLARED = [("gbk", "冷库"), ("cp1251", "склад"), ("cp1252", "café €"), ("shift_jis", "倉庫")]


@pytest.mark.parametrize(("encoding", "word"), UNDECLARED)
def test_a_file_in_an_undeclared_encoding_takes_only_ascii(tmp_path, patch, encoding, word):
    file = tmp_path / "a.ini"
    file.write_bytes(f"; {word}\nlimit = 4\n".encode(encoding))
    for old, new in [("= 4", "= 4°"), (word, "store")]:
        assert "not valid UTF-8" in patch(("a.ini", old, new)).text
    assert not patch(("a.ini", "\nlimit = 4", "\nlimit = 5")).is_error
    assert file.read_bytes() == f"; {word}\nlimit = 5\n".encode(encoding)


def test_half_of_a_character_is_not_taken_for_ascii(tmp_path, patch):
    (tmp_path / "a.txt").write_bytes("表n".encode("shift_jis"))  # its second byte is a backslash
    assert "inside a character" in patch(("a.txt", "\\n", "")).text


@pytest.mark.parametrize(("encoding", "word"), [*UNDECLARED, ("utf-16-le", "é")])
def test_the_user_can_declare_an_encoding(tmp_path, encoding, word):
    patch = batch_patch_tool(tmp_path, encodings={"old/*": encoding})
    for path in ("old/deep/a.txt", "b.txt"):
        patch([{"path": path, "old": None, "new": word}])
        patch([{"path": path, "old": word, "new": f"{word} {word}"}])
    assert (tmp_path / "old/deep/a.txt").read_bytes() == f"{word} {word}".encode(encoding)
    assert (tmp_path / "b.txt").read_bytes() == f"{word} {word}".encode()


@pytest.mark.parametrize(
    "header",
    [
        '<?xml version="1.0" encoding="windows-1251"?>',
        '@charset "windows-1251";',
        "<!DOCTYPE html>\n<head>\n<meta charset=windows-1251>",
        "# vim: set fileencoding=cp1251 :",
    ],
)
def test_a_file_can_declare_its_encoding(tmp_path, patch, header):
    patch(("a", None, f"{header}\nplain"))
    assert not patch(("a", "plain", "склад")).is_error
    assert "cannot be written" in patch(("a", "склад", "冷")).text
    assert "another encoding" in patch(("a", "1251", "1252")).text
    assert (tmp_path / "a").read_bytes() == f"{header}\nсклад".encode("cp1251")  # noqa: RUF001


def test_an_unknown_encoding_is_refused_at_once(tmp_path):
    with pytest.raises(LookupError, match="gkb"):
        batch_patch_tool(tmp_path, encodings={"*": "gkb"})
