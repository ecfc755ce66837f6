"""Every workspace gives the same answers."""

import glob as stdlib_glob
import os
import random
import subprocess

import pytest

from agentsensors import FileChange, LocalWorkspace
from agentsensors._workspace.checksum import checksum
from agentsensors._workspace.paths import glob

NAMES = [
    "a b",
    "it's",
    '"q"',
    "-n",
    "-",
    "$(touch x)",
    "`id`",
    "a\nb",
    "end\n",
    "back\\c",
    "é",
    "*",
    "!x",
    "%s",
]
NAMES += [os.fsdecode(b"\xff"), ".hidden", "..two"]
BYTES = bytes(range(256)) + b"\x001\r\n\\c\n\n+"


def test_the_checksum_is_that_of_cksum():
    for size in (0, 1, 255, 256, 70_000):
        data = random.Random(size).randbytes(size)
        assert (
            checksum(data)
            == subprocess.run(["cksum"], input=data, capture_output=True).stdout.decode().strip()
        )


def test_names_stay_data_and_bytes_survive(workspace, tmp_path):
    files = {f"{name}/{name}": BYTES + os.fsencode(name) for name in NAMES}
    assert workspace.write([FileChange(path, None, data) for path, data in files.items()])
    assert sorted(path.name for path in tmp_path.iterdir()) == sorted(NAMES)
    assert {path: (tmp_path / path).read_bytes() for path in files} == files
    assert workspace.read(list(files)) == workspace.read(list(files)) == files
    assert workspace.checksums(list(files)) == {path: checksum(data) for path, data in files.items()}
    assert workspace.walk() == dict.fromkeys(NAMES, "folder") | dict.fromkeys(files, "file")
    assert [info.relative for info in workspace.stat(list(files))] == list(files)
    assert [list(workspace.walk(name)) for name in NAMES] == [[name] for name in NAMES]


def test_only_regular_files_are_read(workspace, put, tmp_path):
    put({"a": "12345", "empty": "", "folder/b": "="})
    os.mkfifo(tmp_path / "pipe")
    paths = ["a", "empty", "folder", "folder/b", "pipe", "missing", "nul\0", str(tmp_path / "a")]
    assert workspace.read(paths, limit=2) == {"a": b"12", "empty": b"", "folder/b": b"=", paths[-1]: b"12"}
    assert workspace.read(["a"]) == {"a": b"12345"}
    assert workspace.read(["a"], limit=3) == {"a": b"123"}
    assert set(workspace.checksums(paths)) == {"a", "empty", "folder/b", paths[-1]}


def test_a_file_is_read_anew_after_any_change(workspace, put, tmp_path):
    for text in (b"one", b"two"):
        put({"a": text})
        os.utime(tmp_path / "a", (0, 0))
        assert workspace.read(["a"]) == {"a": text}
    (tmp_path / "a").unlink()
    assert workspace.read(["a"]) == {}


def test_paths_lead_where_the_system_takes_them(workspace, put, tmp_path):
    put({"d/e/f": ""})
    links = {
        "in": "d/e",
        "out": "..",
        "whole": tmp_path / "d",
        "broken": "no/where",
        "d/up": "../in/f",
        "n": "x\n",
    }
    for name, target in links.items():
        (tmp_path / name).symlink_to(target)
    choices = random.Random(0).choices
    paths = ["/".join(choices([*links, "d", "e", "f", "..", ".", "new"], k=n % 4 + 1)) for n in range(150)]
    paths += ["", "/", str(tmp_path / "in"), "in/"]
    assert workspace.stat(paths) == LocalWorkspace(tmp_path).stat(paths)
    (info,) = workspace.stat(["d/up"])
    assert (info.relative, info.kind, info.is_link) == ("d/e/f", "file", True)
    assert [info.kind for info in workspace.stat(["a\0", "x" * 300, "\ud800"])] == ["invalid"] * 3


def test_a_walk_enters_no_link_environment_or_skipped_folder(workspace, put, tmp_path):
    put({"a/b/c": "", "env/pyvenv.cfg": "", "a/skip/d": ""})
    (tmp_path / "link").symlink_to("a")
    top = {"a": "folder", "env": "folder", "link": "link"}
    assert workspace.walk(skip=["*/skip"]) == top | {"a/b": "folder", "a/b/c": "file", "a/skip": "folder"}
    assert workspace.walk(depth=1) == top
    assert workspace.walk("env") == {"pyvenv.cfg": "file"}
    assert workspace.walk("missing") == workspace.walk("a/b/c") == {}


def test_patterns_match_as_in_a_shell(workspace, put, tmp_path):
    put({"a/b/c.py": "", "a/d.py": "", "a/.e.py": "", "f.py": "", "[g].py": ""})
    assert glob(workspace, "**/*.py") == ["[g].py", "a/b/c.py", "a/d.py", "f.py"]
    (tmp_path / "link").symlink_to("a")
    for pattern in ["*", "*/", "*/*.py", "a/.*", "*/b/?.py", "[[]g].py", "f.py", "no", f"{tmp_path}/a/*"]:
        assert glob(workspace, pattern) == sorted(stdlib_glob.glob(pattern, root_dir=tmp_path))  # noqa: PTH207


def test_a_write_keeps_modes_and_leaves_nothing_behind(workspace, put, tmp_path):
    large = random.Random(1).randbytes(60_000)
    put({"run": BYTES * 2, "gone": "x"})
    (tmp_path / "run").chmod(0o550)
    changes = [("run", BYTES * 2, BYTES + b"new" + BYTES), ("gone", b"x", None), ("n/e/w", None, large)]
    assert workspace.write([FileChange(*change) for change in changes])
    assert workspace.read(list(workspace.walk())) == {"run": changes[0][2], "n/e/w": large}
    assert set(workspace.walk()) == {"run", "n", "n/e", "n/e/w"}
    assert (tmp_path / "run").stat().st_mode & 0o777 == 0o550


@pytest.mark.parametrize("stale", [("b", b"old", b"x"), ("b", None, b"x"), ("c", b"c", None)])
def test_a_stale_change_stops_the_whole_write(workspace, put, stale):
    put({"a": "a", "b": "b"})
    assert not workspace.write(
        [FileChange("a", b"a", b"A"), FileChange("n/n", None, b""), FileChange(*stale)]
    )
    assert workspace.read(list(workspace.walk())) == {"a": b"a", "b": b"b"}
    assert set(workspace.walk()) == {"a", "b"}


def test_a_write_that_fails_changes_nothing(workspace, put):
    put({"a": "a", "b": "b"})
    with pytest.raises(OSError, match="b"):
        workspace.write([FileChange("a", b"a", b"A"), FileChange("b/c", None, b"")])
    assert workspace.read(list(workspace.walk())) == {"a": b"a", "b": b"b"}


def test_git_gives_bytes_or_none(workspace, put, commit):
    put({"a": BYTES})
    commit()
    shown, failed, batch = workspace.git(
        [["show", "HEAD:a"], ["show", "HEAD:b"], ["cat-file", "--batch"]], stdin=b"HEAD:a\n"
    )
    assert (shown, failed) == (BYTES, None)
    assert batch.endswith(BYTES + b"\n")


@pytest.mark.parametrize("repeats", [1, 5_000], ids=["one line", "in pieces"])
def test_braces_among_quotes_are_not_expanded(workspace, tmp_path, repeats):
    name, data = os.fsdecode(b"\xff{a,b}"), b'"{a,b}" {"c": 1, "d": 2}\n' * repeats
    assert workspace.write([FileChange(name, None, data)])
    assert (tmp_path / name).read_bytes() == data
