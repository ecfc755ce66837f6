import re
import subprocess

import pytest

from agentsensors import estimate_tokens

DIFF = {"command": "git diff"}


def changed(path, count):
    hunk = "".join(f"{sign}RATE_{n} = {n * by}\n" for sign, by in (("-", 3), ("+", 5)) for n in range(count))
    header = f"diff --git a/{path} b/{path}\nindex 1a2b3c4..5d6e7f8 100644\n--- a/{path}\n+++ b/{path}\n"
    return f"{header}@@ -1,{count} +1,{count} @@\n{hunk}"


@pytest.mark.parametrize("limit", [400, 1000])
def test_every_file_keeps_its_name_and_the_size_of_its_change(session, limit):
    paths = [f"src/part_{letter}.py" for letter in "abcdefghijkl"]
    text = session("".join(changed(path, 72) for path in paths), per_result=limit).text("bash", **DIFF)
    assert estimate_tokens(text) <= limit
    assert re.findall(r"\[(\S+): \+72 -72, lines", text) == paths


@pytest.mark.parametrize("path", ["uv.lock", "package-lock.json", "go.sum", "dist/app.js", "api_pb2.py"])
def test_generated_files_go_first(session, path):
    text = session(changed(path, 300) + changed("src/fees.py", 40), per_result=1000).text("bash", **DIFF)
    assert changed("src/fees.py", 40) in text and f"[{path}: +300 -300, lines" in text


def test_a_marker_gives_the_lines_to_read_back(session):
    talk = session(changed("uv.lock", 200) + changed("fees.py", 90), per_result=1500)
    text = talk.text("bash", **DIFF)
    first, last = map(int, re.search(r"lines (\d+)-(\d+) cut", text).groups())
    rest = "".join(talk.pages(talk.handle(text), start_line=first, end_line=last))
    assert text.partition("[uv.lock")[0] + rest == changed("uv.lock", 200)


def test_the_sizes_agree_with_git(session, tmp_path):
    def git(*arguments):
        command = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com", *arguments]
        return subprocess.run(command, cwd=tmp_path, check=True, capture_output=True, text=True).stdout

    git("init")
    for version, names in enumerate([["gone.py", "a b.txt", "q.sql"], ["new.py", "a b.txt", "q.sql"]]):
        (tmp_path / "gone.py").unlink(missing_ok=True)
        for name in names:  # in a diff, these lines look like a file's header
            lines = (f"{'++' if version else '--'} {name} {n}" for n in range(200 + 7 * version))
            (tmp_path / name).write_text("\n".join(lines))
        git("add", "-A")
        git("commit", "-m", f"Version {version}")
    text = session(git("show", "--no-renames"), per_result=700).text("bash", command="git show")
    sizes = [f"{plus}\t{minus}\t{path}" for path, plus, minus in re.findall(r"\[(.+): \+(\d+) -(\d+),", text)]
    assert sizes == git("show", "--no-renames", "--numstat", "--format=").splitlines()
    assert "Version 1" in text


def test_a_log_that_quotes_a_diff_is_cut_as_a_log(session, long_log):
    log = f"{changed('fees.py', 2)}{long_log}error: disk full\n{long_log}"
    assert "error: disk full" in session(log, per_result=300).text()
