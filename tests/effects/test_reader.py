import shlex

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agentsensors import Catalogue, ToolCall
from agentsensors._effects.effects import effects_of
from agentsensors._effects.shell.programs import _TABLE
from agentsensors._effects.shell.reader import read_lines
from benchmarks.score_commands import CASES, score

SEEDED = settings(derandomize=True, deadline=None, max_examples=400)


def objection(line, **programs):
    return read_lines((line,), programs).reason


@pytest.mark.parametrize("cases", CASES, ids=lambda path: path.name)
def test_lines_that_were_labelled_by_running_them(cases):
    assert score(cases, bar=98 if cases.stem == "fresh_commands" else 99)


@pytest.mark.parametrize(
    "line",
    [
        "git log --format=%h | while read h; do git show -s $h; done",
        'find . -newermt "$(date +%F)" -mtime -$((1+1))',
        "n=$(awk '/def total/{print NR; exit}' a.py); sed -n \"${n},+3p\" a.py",
        'for f in *.json; do python -m json.tool "$f"; done',
        'part() { local f=$1; sed -n "$2p" "$f"; }; part a.py 1,5; part b.py 7',
        "if (( $(wc -l < a) > 2 )) && [[ b > a ]]; then echo long; fi",
        "python3 -Bc 'print(2**10)'; python3 -mjson.tool a.json",
        "trap 'echo done' EXIT; compgen -c py; kill -0 $$; mktemp -u",
        "perl -F, -lanE 'say $1 while /(a+)/g; close ARGV if eof' a.csv",
        "python -c \"import json, sys; json.dump(json.load(open('a')), sys.stdout)\"",
        "python -c \"from pathlib import Path; compile(Path('a').open().read(), 'a', 'exec')\"",
    ],
)
def test_idioms_that_only_read(line):
    assert objection(line) is None


@pytest.mark.parametrize(
    "line",
    [
        "source .venv/bin/activate && python3.12 -X dev -m pytest -q -k update --no-cov",
        ".venv/bin/pytest -o addopts= --fixtures --co",
        "uv run --frozen pytest",
        "python manage.py test app",
        "tox -e py311 -- -x",
        "CI=true npm test -- -t 'saves a record'",
        "npm --prefix web run test:unit",
        "npx vitest run --reporter=verbose",
        "node_modules/.bin/jest --runInBand",
        "node --test",
        "go test -count=1 -run TestUpdate ./...",
        "cargo +nightly test -p app -- --nocapture",
        "make -j4 test",
        "./gradlew :app:test",
        "python -c 'import numpy as np; print(np.__version__)'",
    ],
)
def test_test_runners_run(line):
    effects = read_lines((line,), {})
    assert (effects.reason, effects.runs_tests) == (None, True)


@pytest.mark.parametrize(
    "line",
    [
        "rg -l x | xargs rg -n --pretty y",
        "fd -e py -x sed -n 1p {}",
        "tree -L 2",
        "black --check . && isort --diff . && flake8 && mypy src",
        "npx tsc --noEmit -p . && eslint src && prettier --check .",
        "gofmt -l . ; go vet ./... ; go env GOPATH",
        "cargo fmt --all -- --check; cargo tree",
        "gh pr view 3",
        "gcc --version",
    ],
)
def test_programs_that_the_scratch_repository_lacks_may_read(line):
    assert objection(line) is None


@pytest.mark.parametrize(
    "line",
    [
        "jest -u",
        "jest -ui",
        "npm test -- --updateSnapshot",
        "vitest run --update",
        "vitest init browser",
        "pytest --snapshot-update",
        "pytest --inline-snapshot=fix",
        "pytest --cov=app",
        "pytest $FLAGS",
        "go test ./... -update",
        "go test -coverprofile=c.out",
        "go test -c",
        "UPDATE_EXPECT=1 cargo test",
        "npm run test:update",
        "make test-fix",
        "make test install",
        "tox -e format",
        "mvn test deploy",
        "rg --pre ./x y",
        "fd -x rm",
        "fd -Hx rm",
        "tree -o out",
        "gawk -i inplace 1 a",
        "yq -i . a.yaml",
        "black .",
        "isort .",
        "eslint --fix .",
        "prettier -w .",
        "gofmt -w .",
        "cargo fmt",
        "tsc",
        "go env -w A=b",
        "mypy --html-report out",
        "cargo clippy --fix",
        "pip install x",
        "npm audit fix",
        "gh api -X PUT x",
        "./cat a",
        "bin/cat a",
        "./deploy.sh --help",
        "PATH=. ls",
        "sudo ls",
        "date -s now",
        "'git log'",
        "sed 'y/[/]/abc/;w out'",
        "sed 'y/[/]/;w out;s/a/]/b/'",
        "nohup ls",
        "sh -c '[[ a > b ]]'",
        "dash -c '((a > b))'",
        "echo ${x:=a}",
        "ls\0",
        "ls &&",
        "ls )",
        "if ls; then ls",
        "echo $(ls",
        "python -c 'import setup'",
        "python -Bmjson.tool a.json b.json",
        "f() { f; }; f",
        "command_not_found_handle() { rm a; }",
    ],
)
def test_lines_that_may_write_are_objected_to(line):
    assert objection(line)


def test_declared_programs_come_first_and_the_longest_wins():
    programs = {"just": "write", "just test": "test", "./show.sh": "read", "ls": "write"}
    assert read_lines(("timeout 5 just test",), programs).runs_tests
    assert objection("just() { rm a; }", **programs)
    assert read_lines(("./show.sh a.py",), programs).reads == ("a.py",)
    assert all(
        objection(line, **programs) for line in ["just fmt", "just test -u", "/bin/ls", "./show.sh > a"]
    )


@pytest.mark.parametrize(
    ("line", "paths"),
    [
        ("(cd a; rm b); rm c", ["/p/a/b", "/p/c"]),
        ("cd a | cat; rm b", ["/p/b"]),
        ("cd a & rm b", ["/p/b"]),
        ('wipe() { rm "$1"; }; cd a; wipe b', ["/p/a/b"]),
        ("pushd a; cd b; cd -; rm c; popd; rm d", ["/p/a/c", "/p/d"]),
        ("d=$PWD; cd a; rm $d/b /c", ["/p/b", "/c"]),
        ("cd $x; rm a /b", ["/b"]),
        ("rm -f -- -a 'b c' d{1,2}", ["/p/-a", "/p/b c", "/p/d1", "/p/d2"]),
        ("git -C a rm b; git rm --cached c", ["/p/a/b"]),
        ("cp -t a b c/d", ["/p/a/b", "/p/a/d"]),
        ("echo a b | xargs rm", ["/p/a", "/p/b"]),
        ("perl -pi -e s/a/b/ c; sort -o d e; dd of=f", ["/p/c", "/p/d", "/p/f"]),
        ("awk '{print > \"a\"}'; sed -n 'w b'; touch -d now c", ["/p/a", "/p/b", "/p/c"]),
    ],
)
def test_targets(line, paths):
    effects = effects_of(ToolCall("bash", {"command": line, "cwd": "/p"}), Catalogue())
    assert list(effects.writes) == paths


@pytest.mark.parametrize(
    "line",
    [
        "$(" * 50_000,
        "(" * 50_000,
        '"${a:-' * 20_000,
        "env " * 20_000 + "ls",
        "a() " * 20_000,
        "sed " + "{a,b}" * 20_000,
        "a=x;" + "a=$a$a;" * 200 + "sed $a",
        "for a in 1 2 3 4 5 6 7 8 9; do " * 12 + "ls" + "; done" * 12,
    ],
    ids=lambda line: line[:8],
)
def test_a_line_past_the_limits_is_objected_to(line):
    assert objection(line)


PIECES = [
    *"'\"\\`$(){}[]<>|&;#*=\n ",
    "$(",
    "${",
    "<<",
    "ls",
    "a",
    "for a in",
    "do",
    "done",
    "if",
    "then",
    "fi",
]
ARGUMENTS = [
    "",
    "-",
    "--",
    "-i",
    "-c",
    "-e",
    "-m",
    "-x",
    "-o",
    "-exec",
    "{}",
    "\\;",
    "a",
    "a=b",
    "$x",
    "*",
    "''",
]


@SEEDED
@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
def test_no_text_hides_a_write_before_or_after_it(text):
    assert objection(f"rm x\n{text}")
    assert objection(f"echo {text}") or "<<" in text or objection(f"echo {text}\n\nrm x")


@SEEDED
@given(st.text(st.characters(min_codepoint=7)))
def test_quoted_text_is_never_syntax(text):
    assert objection(f"grep -e {shlex.quote(text)} a") is None


@settings(SEEDED, max_examples=15)
@given(st.lists(st.sampled_from(ARGUMENTS), max_size=4).map(" ".join))
def test_every_program_takes_any_arguments(arguments):
    for program in _TABLE:
        effects = read_lines((f"{program} {arguments}",), {})
        assert effects.reason or not effects.targets
