import codecs
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agentsensors import Pipeline, ToolCall, batch_patch_tool


def test_one_batch_replaces_creates_and_deletes(tmp_path, patch):
    (tmp_path / "a.py").write_text("x = 1\n")
    (tmp_path / "old.txt").write_text("old")
    result = patch(
        ("a.py", "x = 1", "x = (2"),
        ("./a.py", "(2", "(2, 3)"),
        ("new/b.py", None, "y = 1\n"),
        ("old.txt", None, None),
    )
    assert result.text == "Applied: changed a.py, created new/b.py, deleted old.txt."
    assert {path.name: path.read_text() for path in tmp_path.rglob("*") if path.is_file()} == {
        "a.py": "x = (2, 3)\n",
        "b.py": "y = 1\n",
    }


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (("a.py", "z = 9", ""), "not in the file"),
        (("a.py", "x  =  1", ""), "other spacing"),
        (("a.py", " = ", ""), "lines 1 and 2"),
        (("a.py", "aa", ""), "more than once"),
        (("a.py", "", "x"), "is empty"),
        (("a.py", None, "x"), "exists"),
        (("a.py", "z = 9", None), "not in the file"),
        (("a.py", "x = 1", "x = ("), "would not parse"),
        (("a.py", "x = 1", "x = '\ud800'"), "encoding"),
        (("b.py", None, "def"), "would not parse"),
        (("b.py", None, "x = " + "-" * 100_000 + "1"), "would not parse"),
        (("b.py", "x", "y"), "no such file"),
        (("b.py", None, None), "no such file"),
        (("a.py/b.py", None, ""), "not a folder"),
        (("first.txt/b.py", None, ""), "not a folder"),
        ((".", None, None), "not a file"),
        (("data.bin", "a", "b"), "binary"),
        (("link.py", None, None), "is a link"),
        (("../b.py", None, ""), "outside"),
        (("out/b.py", None, ""), "outside"),
        ((".git/config", None, ""), "belongs to git"),
        (("a\0", None, ""), "not a valid path"),
        (("a.py", 1, 2), "must be of type string"),
    ],
)
def test_a_bad_edit_changes_nothing(tmp_path, patch, tree, edit, message):
    (tmp_path / "a.py").write_text("x = 1\naaa = 2\n")
    (tmp_path / "data.bin").write_bytes(b"a\0")
    (tmp_path / "link.py").symlink_to("a.py")
    (tmp_path / "out").symlink_to(tmp_path.parent)
    before = tree()
    result = patch(("first.txt", None, "fine"), edit)
    assert result.is_error
    assert message in result.text
    assert tree() == before


def test_all_bad_edits_are_reported_at_once(patch):
    text = patch(("a.py", "x", "y"), ("b.py", "x", "y")).text
    assert "Edit 1, a.py" in text
    assert "Edit 2, b.py" in text
    assert "no edits" in patch().text


def test_a_missing_new_is_not_a_deletion(tmp_path):
    (tmp_path / "a.py").write_text("x = 1\n")
    dispatch = Pipeline().bind([batch_patch_tool(tmp_path)])
    assert dispatch(ToolCall("apply_batch_patch", {"edits": [{"path": "a.py", "old": "x = 1"}]})).is_error
    assert (tmp_path / "a.py").exists()
    assert dispatch.tools[0].parameters["properties"]["edits"]["items"]["required"] == ["path", "old", "new"]


def test_python_that_was_broken_may_stay_broken(tmp_path, patch):
    (tmp_path / "a.py").write_text("print 'one'\n")
    assert not patch(("a.py", "one", "two")).is_error


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("mark", "encoding", "header"),
    [
        (b"", "utf-8", ""),
        (b"", "latin-1", "#!/bin/python\n# é, coding: latin-1\n"),
        (b"", "cp437", "# coding: cp437\n"),
        (codecs.BOM_UTF8, "utf-8", ""),
        (codecs.BOM_UTF16_LE, "utf-16-le", ""),
        (codecs.BOM_UTF16_BE, "utf-16-be", ""),
        (codecs.BOM_UTF32_LE, "utf-32-le", ""),
    ],
)
def test_line_endings_mark_and_encoding_are_kept(tmp_path, patch, mark, encoding, header, newline):
    def encoded(text):
        return mark + (header + text).replace("\n", newline).encode(encoding)

    (tmp_path / "a.py").write_bytes(encoded("a = 'é'\nb = 2\nc = 3"))
    assert not patch(("a.py", "'é'\nb = 2", "'ü'\nb = 4\nd = 5")).is_error
    assert (tmp_path / "a.py").read_bytes() == encoded("a = 'ü'\nb = 4\nd = 5\nc = 3")


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.text("a\r\né"), st.text("b\r\né"), st.sampled_from(["\n", "\r\n"]))
def test_bytes_around_an_edit_stay_as_they_were(before, after, newline):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "a.txt")
        path.write_bytes(f"{before}X{newline}Y{after}".encode())
        batch_patch_tool(folder)([{"path": "a.txt", "old": "X\nY", "new": "Z\n\n"}])
        assert path.read_bytes() == f"{before}Z{newline}{newline}{after}".encode()


@pytest.mark.parametrize("mode", [0o755, 0o600, 0o444])
def test_mode_and_links_are_kept(tmp_path, patch, mode):
    (tmp_path / "run.sh").write_text("one")
    (tmp_path / "run.sh").chmod(mode)
    (tmp_path / "link.sh").symlink_to("run.sh")
    patch(("link.sh", "one", "two"))
    assert (tmp_path / "link.sh").is_symlink()
    assert (tmp_path / "run.sh").read_text() == "two"
    assert (tmp_path / "run.sh").stat().st_mode & 0o777 == mode


def test_parallel_batches_lose_no_edit(tmp_path, patch):
    (tmp_path / "a.txt").write_text("end")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: patch(("a.txt", "end", "x end")), range(20)))
    assert (tmp_path / "a.txt").read_text() == "x " * 20 + "end"


def test_an_empty_file_can_be_filled_as_the_error_says(tmp_path, patch):
    (tmp_path / "a.py").touch()
    assert 'give an old of ""' in patch(("a.py", None, "x = 1\n")).text
    assert not patch(("a.py", "", "x = 1\n")).is_error
    assert (tmp_path / "a.py").read_text() == "x = 1\n"
