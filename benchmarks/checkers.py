"""What a model is shown of real checkers' output, beside headroom's result, and how the time grows.

    python -m benchmarks.checkers [projects] [growth]

Each project is a real one in which one interface is broken and one unrelated mistake is made. It needs
Debian's apt-get, npm, and the checkers on the PATH. Projects and outputs are kept in the cache.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path
from typing import NamedTuple

from agentsensors import OutputFilter, Pipeline, ToolCall, ToolResult, standard_pipeline
from benchmarks.support import CACHE, cpu_seconds, headroom_environment, headroom_python, o200k, release

FOLDER = CACHE / "checkers"
MOST_TOKENS = 1500
# It has about a hundred distinct messages from before the edits, and all are shown. The limit is not for it.
_WITH_OLD_FINDINGS = "flake8 --isolated click"


class Project(NamedTuple):
    """How to get a project, its two edits as file, old and new, and the commands that check it.

    `source` is a release on PyPI with the folder to use, or a shell line that leaves the folder `project`.
    A command comes with a word from the errors that the first edit causes, and one from the second's.
    """

    source: tuple[str, str, str] | str
    edits: list[tuple[str, str, str]]
    commands: dict[str, tuple[str, str]]


def _debian(package: str, folder: str) -> str:
    return f"apt-get -qq download {package} && dpkg -x *.deb all && cp -r all/{folder} project"


def _npm(package: str) -> str:
    return f"npm pack -s {package} && tar xf *.tgz && mv package project && rm -rf project/dist"


_TSCONFIG = {
    "compilerOptions": {
        "strict": True,
        "noEmit": True,
        "target": "es2020",
        "moduleResolution": "node",
        "types": [],
    },
    "files": ["src/index.ts"],
}
_ESLINT = "module.exports = [{languageOptions: {sourceType: 'commonjs'}, rules: {'no-undef': 2}}]"
_MAKEFILE = r"all: $(patsubst %%.c,%%.o,$(wildcard *.c))\nCFLAGS = -I.\n"
_CARGO = (
    r'[package]\nname = "semver"\nversion = "1.0.14"\nedition = "2018"\n[lints.rust]\nwarnings = "allow"\n'
)

PROJECTS = {
    "click": Project(
        ("click", "8.1.7", "src"),
        [
            ("click/core.py", "from gettext import gettext as _\n", "from gettext import gettext\n"),
            ("click/exceptions.py", "class UsageError(", "class WrongUsage("),
            ("click/formatting.py", 'return "".join(self.buffer)', 'return "".join(buffered)'),
        ],
        {
            "mypy click": ("UsageError", "buffered"),
            "mypy --pretty click": ("UsageError", "buffered"),
            "pyright click": ("UsageError", "buffered"),
            "ruff check --isolated --select F821 click": ("UsageError", "buffered"),
            "flake8 --isolated --select F821 click": ("UsageError", "buffered"),
            _WITH_OLD_FINDINGS: ("UsageError", "buffered"),
        },
    ),
    "rxjs": Project(
        f"{_npm('rxjs@7.8.1')} && echo '{json.dumps(_TSCONFIG)}' > project/tsconfig.json"
        """ && echo '{"name": "rxjs", "scripts": {"check": "tsc"}}' > project/package.json""",
        [
            (
                "src/internal/util/isFunction.ts",
                "isFunction(value: any)",
                "isFunction(value: any, strict: boolean)",
            ),
            ("src/internal/util/arrRemove.ts", "arr.splice(index, 1)", "arr.spliced(index, 1)"),
        ],
        {
            "tsc": ("Expected 2 arguments", "spliced"),
            "tsc --pretty": ("Expected 2 arguments", "spliced"),
            "npm run check": ("Expected 2 arguments", "spliced"),
        },
    ),
    "commander": Project(
        f'{_npm("commander@12.1.0")} && echo "{_ESLINT}" > project/eslint.config.js',
        [
            ("lib/command.js", "const process = require", "const nodeProcess = require"),
            ("lib/suggestSimilar.js", "new Set(candidates)", "new Set(candidatez)"),
        ],
        {"eslint lib": ("'process'", "candidatez"), "eslint --color lib": ("'process'", "candidatez")},
    ),
    "semver": Project(
        f"{_debian('librust-semver-dev', 'usr/share/cargo/registry/semver-*')}"
        f" && rm -r project/build.rs project/benches && printf '{_CARGO}' > project/Cargo.toml",
        [
            ("src/lib.rs", "pub minor: u64,", "pub feature: u64,"),
            ("src/display.rs", "1 + digits(val / 10)", "Some(1 + digits(val / 10))"),
        ],
        {
            "cargo check": ("`minor`", "Option<usize>"),
            "cargo clippy --color always": ("`minor`", "Option<usize>"),
            "cargo test": ("`minor`", "Option<usize>"),
        },
    ),
    "pflag": Project(
        _debian("golang-github-spf13-pflag-dev", "usr/share/gocode/src/github.com/spf13/pflag"),
        [
            ("flag.go", "func (f *FlagSet) VarP(", "func (f *FlagSet) AddValue("),
            ("bool.go", "*b = boolValue(v)", "*b = v"),
        ],
        {
            "go build ./...": ("VarP", "cannot use v"),
            "go build -gcflags=-e ./...": ("VarP", "cannot use v"),
            "go test -gcflags=-e ./...": ("VarP", "cannot use v"),
        },
    ),
    "pflag, vet": Project(
        _debian("golang-github-spf13-pflag-dev", "usr/share/gocode/src/github.com/spf13/pflag"),
        [
            ("flag.go", "a ...interface{}) error {\n", "a ...interface{}) error {\n\tformat = format\n"),
            ("count.go", "return strconv.Itoa(int(*i))", "return string(int(*i))"),
        ],
        {"go vet ./...": ("self-assignment", "conversion from int")},
    ),
    "zlib": Project(
        f"{_debian('zlib1g-dev', 'usr/share/doc/zlib1g-dev/examples')} && cp all/usr/include/z*.h project"
        f" && rm project/infcover.c && printf '{_MAKEFILE}' > project/Makefile",
        [
            ("zlib.h", "uInt     avail_in; ", "uInt     bytes_in; "),
            ("gzlog.c", "struct log *log = logd;", "struct log *log = log_handle;"),
        ],
        {
            "make -k CC=gcc": ("avail_in", "log_handle"),
            "make -k CC=clang": ("avail_in", "log_handle"),
            "gcc -I. -fsyntax-only -fdiagnostics-color=always *.c 2>&1 | tail -400": (
                "avail_in",
                "log_handle",
            ),
        },
    ),
    "jpype": Project(
        ("JPype1", "1.5.0", "native/java"),
        [
            ("org/jpype/manager/ModifierCode.java", "final public int value;", "final public int bits;"),
            ("org/jpype/html/Html.java", "int dead = 0;", 'int dead = "none";'),
        ],
        {"javac -d /tmp/classes $(find org -name '*.java')": ("variable value", "String cannot be")},
    ),
}
_HEADROOM = """
import sys
from headroom.transforms.log_compressor import LogCompressor, LogCompressorConfig
import json
compress = LogCompressor(LogCompressorConfig(enable_ccr=False)).compress
print(json.dumps([compress(text).compressed for text in json.load(sys.stdin)]))
"""


def broken(name: str, project: Project) -> Path:
    """The project's checkout, with the edits made and not committed."""
    folder = FOLDER / name.replace(", ", "-")
    root = folder / "project"
    if (folder / "ready").exists():
        return root
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    if isinstance(project.source, str):
        subprocess.run(project.source, shell=True, cwd=folder, check=True, capture_output=True)
    else:
        package, version, inner = project.source
        shutil.copytree(release(package, version, folder / "all") / inner, root)
    commit = "git init -q && git add -A && git -c user.name=a -c user.email=a@example.com commit -qm start"
    subprocess.run(commit, shell=True, cwd=root, check=True)
    for file, old, new in project.edits:
        text = (root / file).read_text()
        if old not in text:
            raise ValueError(f"{file} of {name} does not hold {old!r}")
        (root / file).write_text(text.replace(old, new, 1))
    (folder / "ready").touch()
    return root


def output_of(command: str, root: Path) -> ToolResult:
    path = root.parent / "outputs.json"
    saved = json.loads(path.read_text()) if path.exists() else {}
    if command not in saved:
        environment = os.environ | {"CARGO_TARGET_DIR": str(root.parent / "target")}
        done = subprocess.run(
            f"exec 2>&1; {command}", shell=True, cwd=root, env=environment, stdout=subprocess.PIPE, text=True
        )
        saved[command] = (done.stdout, done.returncode)
        path.write_text(json.dumps(saved))
    text, exit_code = saved[command]
    return ToolResult(text, exit_code=exit_code)


def projects() -> bool:
    rows = []
    for name, project in PROJECTS.items():
        root = broken(name, project)
        for command, words in project.commands.items():
            result = output_of(command, root)
            dispatch = standard_pipeline(root, gate=False).wrap(lambda call, result=result: result)
            rows.append(
                (name, command, words, result.text, dispatch(ToolCall("bash", {"command": command})).text)
            )
    reply = subprocess.run(
        [headroom_python(), "-c", _HEADROOM],
        input=json.dumps([row[3] for row in rows]),
        env=headroom_environment(),
        capture_output=True,
        text=True,
        check=True,
    )
    count, met = o200k(), True
    print(f"{'Tokens, and of 2 mistakes shown':52}{'output':>11}{'agentsensors':>14}{'headroom':>11}")
    for (name, command, words, raw, ours), theirs in zip(rows, json.loads(reply.stdout), strict=True):
        cells = [f"{count(text):,} {sum(word in text for word in words)}" for text in (raw, ours, theirs)]
        print(f"{name:11}{command[:40]:41}{cells[0]:>11}{cells[1]:>14}{cells[2]:>11}")
        met &= count(ours) < MOST_TOKENS or command == _WITH_OLD_FINDINGS
        met &= all(word in ours for word in words)
    return met


def growth() -> bool:
    """The time for 100,000 diagnostics to that for 10,000, with few messages and with all distinct."""
    shapes = {
        "tsc": "src/view{file}.ts({n},7): error TS2339: Property 'p{name}' does not exist on type 'Order'.\n",
        "cargo check": "error[E0609]: no field `p{name}`\n --> v{file}.rs:{n}:7\n1 | o.p\n  |   ^ no\n\n",
    }
    ratios = []
    for command, shape in shapes.items():
        for names in (5, 10**6):
            times = []
            for size in (10_000, 100_000):
                text = "".join(shape.format(n=n + 1, file=n // 20, name=n % names) for n in range(size))
                times.append(cpu_seconds(partial(_filtered, command, text)))
            ratios.append(times[1] / times[0])
            print(f"{command}, {min(names, size):,} messages: {times[1]:.2f} s, {ratios[-1]:.1f} times")
    return max(ratios) <= 11  # ten, and the timer's noise


def _filtered(command: str, text: str) -> str:
    dispatch = Pipeline(OutputFilter()).wrap(lambda call: ToolResult(text, exit_code=1))
    return dispatch(ToolCall("bash", {"command": command})).text


def main() -> int:
    parts = {"projects": projects, "growth": growth}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", default=list(parts), help=f"any of {', '.join(parts)}")
    results = [parts[name]() for name in parser.parse_args().parts]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
