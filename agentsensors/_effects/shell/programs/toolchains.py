"""Linters and formatters in their checking modes, and package managers when they list."""

import re
from itertools import pairwise
from typing import Any

import attrs

from agentsensors._effects.shell.rules import (
    LOOK,
    UNKNOWN,
    Program,
    Rule,
    Stream,
    Use,
    Wrapper,
    rewrites,
    rewrites_some,
    split,
    table,
    unknown,
    writes,
    writes_some,
)
from agentsensors._effects.shell.words import Words

OTHER_PROGRAMS = frozenset({"cmake", "javac", "psql", "wget", "coverage", "pre-commit", "hatch", "watch"})
"""Known only to answer `--version` and `--help`."""

_CHECKING_ONLY = re.compile(r"-E|-fsyntax-only|-pedantic|-(?:std=|[IDU])[^\0]*|-W[\w=-]+|[^-@\0].*")
_RUFF_VALUED = (
    "--select --ignore --extend-select --exclude --config --line-length --target-version --output-format"
)


def _ruff_check(words: Words, stdin: Stream) -> Use:
    comments = "--add-noqa --add-ignore"
    unsafe = comments if "--diff" in words else f"{comments} --fix --fix-only"
    arguments = split(words, f"{_RUFF_VALUED} --cache-dir", abbreviates=False)
    if any("fix" in setting for setting in arguments.values("--config")):
        return rewrites(arguments)
    rule = Program(
        valued=_RUFF_VALUED,
        outputs="-o --output-file --cache-dir",
        unsafe=unsafe,
        otherwise=rewrites,
        style="exact",
    )
    return rule(words, stdin)


def _isort(words: Words, stdin: Stream) -> Use:
    # Its old flags have one dash and several letters, so `-ac` is `--atomic` and not `-a -c`.
    spelled_out = [f"-{word}" if re.fullmatch("-[a-z]{2,}", word) else word for word in words]
    checks = "--check --check-only -c --diff --df --stdout -d --show-config"
    return _formatter(needs=checks, valued="--profile -p -l -a")(spelled_out, stdin)


def _formatter(valued: str = "", **flags: Any) -> Rule:
    """Rewrites its operands unless it `needs` a flag and has it, or when it has an `unsafe` one."""
    rule = Program(valued=f"--config {valued}", otherwise=rewrites, **flags)
    return lambda words, stdin: rule([word for word in words if word != "--"], stdin)


def _mypy(words: Words, stdin: Stream) -> Use:
    flags = [word.partition("=")[0] for word in words if word.startswith("--")]
    # Each of its many kinds of report and of statistics has a flag that names where to write it.
    outputs = [flag for flag in flags if flag.endswith(("-report", "-stats"))]
    rule = Program(unsafe="--install-types", outputs=" ".join(["--cache-dir", "--junit-xml", *outputs]))
    return rule(words, stdin)


def _tsc(words: Words, stdin: Stream) -> Use:
    lowered = [word.lower() for word in words]
    checks = "-noemit -showconfig -listfilesonly -v"
    for flag, value in pairwise(lowered):
        if value in ("false", "null") and "-" + flag.lstrip("-") in checks.split():
            return unknown(f"with {flag} turned off")
    unsafe = "-init -b -build -i -incremental -composite -generatetrace -tsbuildinfofile -generatecpuprofile"
    return Program(needs=checks, unsafe=unsafe, style="go")(lowered, stdin)


def _compiler(words: Words, stdin: Stream) -> Use:
    if {"-E", "-fsyntax-only"}.intersection(words) and all(map(_CHECKING_ONLY.fullmatch, words)):
        return LOOK
    return attrs.evolve(writes(split(words, "-o").values("-o")), kind="unknown")


def _cargo_check(words: Words, stdin: Stream) -> Use:
    if "--fix" in words:
        return writes_some("--fix")
    return Program(unsafe="--config --target-dir --timings")(words, stdin)


TABLE = table(
    {
        "ruff check": _ruff_check,
        "ruff format": _formatter(needs="--check --diff", valued=_RUFF_VALUED),
        "ruff: rule, config, linter, version, analyze graph": Program(),
        "black": _formatter(needs="--check --diff -c --code", valued="-l -t --line-length --exclude"),
        "isort": _isort,
        "autopep8, yapf, autoflake, docformatter, clang-format": _formatter(unsafe="-i --in-place"),
        "prettier": _formatter(unsafe="-w --write --cache"),
        "eslint, stylelint": _formatter(
            valued="-c -f --ext --format --rule --suppress-rule",
            unsafe="--fix --init --cache --suppress-all --suppress-rule --prune-suppressions",
            outputs="-o --output-file",
        ),
        "codespell": _formatter(valued="-L -S", unsafe="-w -i --write-changes --interactive"),
        "rustfmt, cargo fmt": _formatter(needs="--check", unsafe="--print-config"),
        "gofmt, goimports, gofumpt, shfmt": Program(
            unsafe="-w -write -cpuprofile", otherwise=rewrites, style="go"
        ),
        "mypy": _mypy,
        "tsc": _tsc,
        "pyright, basedpyright": Program(unsafe="--createstub --writebaseline"),
        "flake8": Program(outputs="--output-file"),
        "pylint": Program(unsafe="--output --init-hook --output-format", style="exact"),
        "bandit": Program(outputs="-o --output"),
        "pyflakes, pycodestyle, pydocstyle, vulture, shellcheck, yamllint, hadolint, pipdeptree": Program(),
        "golangci-lint run": Program(only="-v --timeout"),
        "pip": Wrapper("-q -v -V --disable-pip-version-check --no-cache-dir --isolated", program="pip"),
        "pip|uv pip: list, show, freeze, check, tree, inspect, debug, index versions, config list, "
        "config get, cache dir, cache list, cache info": Program(unsafe="--log --log-file --local-log"),
        "uv: python list, python find, tool list, cache dir": Program(),
        "uv tree": Program(needs="--frozen --locked"),
        "uv lock": Program(needs="--check --dry-run --locked"),
        "poetry: show, check, env info, env list": Program(),
        "conda|mamba|micromamba: list, info, env list, activate, deactivate": Program(),
        "pyenv: versions, version, which, activate, shell": Program(),
        "npm": Wrapper("-s -v --silent", valued="-w --workspace", folder="--prefix", program="npm"),
        "pnpm": Wrapper(
            "-s -r --silent --recursive",
            valued="-F --filter",
            folder="-C --dir",
            program="pnpm",
            alone=UNKNOWN,
        ),
        "yarn": Wrapper("-s --silent", folder="--cwd", program="yarn", alone=UNKNOWN),
        "npm|pnpm|yarn: ls, list, view, info, outdated, why, root, config get, config list": Program(),
        "npm: ll, explain, show, prefix, query, search, pkg get": Program(),
        "npm pack": Program(needs="--dry-run", only="--json"),
        "cargo: tree, metadata, version, locate-project, pkgid, search, verify-project": Program(),
        "cargo: check, clippy": _cargo_check,
        "cargo fix, go fmt, go fix": rewrites_some,
        "rustc": Program(needs="-V --explain --print", only="-v", operands=1),
        "rustup: show, toolchain list": Program(),
        "go: version, doc, list, vet, mod graph, mod why, mod verify": Program(
            unsafe="-mod -toolexec -vettool -fix", style="go"
        ),
        "go env": Program(unsafe="-w -u", style="go"),
        "go mod tidy": Program(needs="-diff", style="go"),
        "java|ruby|php: -v, -V, -version": Program(only="-v", operands=0),
        "ruby -c, php -l": Program(only="-w"),
        "gcc, g++, cc, clang": _compiler,
        "gem: list, env": Program(),
        "bundle: list, show, info": Program(only="--paths --name-only"),
        "apt: list, show, search, policy": Program(only="--installed --upgradable -a"),
        "apt-cache: show, search, policy, depends, rdepends": Program(only="-n"),
        "dpkg: -l, -L, -s, -S, --list, --listfiles, --status": Program(only="--no-pager"),
        "dpkg-query": Program(),
        "brew: list, info": Program(),
        "docker|podman: ps, images, logs, inspect, version, info, image ls, container ls, compose ps, "
        "compose logs": Program(),
        "kubectl: get, describe, logs, explain, version": Program(
            unsafe="--profile --profile-output --log-file"
        ),
    }
)
