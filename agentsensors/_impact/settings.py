"""Reads what pytest's settings say about which tests there are."""

import configparser
import fnmatch
import posixpath
import re
import shlex
import tomllib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import pairwise
from typing import Any

import attrs

# By file, in the order in which pytest tries them: the section that holds its settings.
SECTIONS = {
    "pytest.toml": "pytest",
    ".pytest.toml": "pytest",
    "pytest.ini": "pytest",
    ".pytest.ini": "pytest",
    "pyproject.toml": "tool.pytest",
    "tox.ini": "pytest",
    "setup.cfg": "tool:pytest",
}


@attrs.frozen
class Settings:
    """The options of the same names, for the tests under `folder`, which is empty or ends with a slash."""

    folder: str = ""
    # pytest leaves `tests.py` out unless it is named, and Django's and unittest's runners take it.
    python_files: Sequence[str] = ("test_*.py", "*_test.py", "tests.py")
    python_classes: Sequence[str] = ("Test",)
    python_functions: Sequence[str] = ("test",)
    testpaths: Sequence[str] = ()
    norecursedirs: Sequence[str] = ()
    addopts: Sequence[str] = ()

    def is_searched(self, file: str) -> bool:
        """Whether a plain `pytest` looks at a file."""
        inside = file.removeprefix(self.folder)
        folders = [inside[: found.start()] for found in re.finditer("/", inside)]
        ignored = [*self.option("--ignore"), *self.option("--ignore-glob")]
        return (
            (not self.testpaths or _is_under(inside, self.testpaths))
            and not _is_under(inside, ignored)
            and not any(matches(folder, self.norecursedirs) for folder in folders)
        )

    def option(self, flag: str) -> list[str]:
        """The values that `addopts` gives a flag."""
        words = [part for word in self.addopts for part in word.split("=", 1)]
        return [value for word, value in pairwise(words) if word == flag]


def read_settings(files: Mapping[str, bytes]) -> dict[str, Settings]:
    """The settings of each folder that has any. A file that pytest could not read has none."""
    found: dict[str, Settings] = {}
    for name, section in SECTIONS.items():
        for path in (path for path in files if posixpath.basename(path) == name):
            with suppress(ValueError, LookupError, TypeError, AttributeError, configparser.Error):
                options = _options(files[path].decode("utf-8-sig", "replace"), name, section)
                lists = {
                    key: shlex.split(value) if isinstance(value, str) else [str(one) for one in value]
                    for key, value in options.items()
                    if key in attrs.fields_dict(Settings) and key != "folder"
                }
                found.setdefault(folder := path.removesuffix(name), Settings(folder, **lists))
    return found


def matches(path: str, globs: Sequence[str]) -> bool:
    """As pytest matches a path: by its last part, unless the glob has a slash."""
    return any(
        fnmatch.fnmatchcase(f"/{path}", f"*/{glob}")
        if "/" in glob
        else fnmatch.fnmatchcase(posixpath.basename(path), glob)
        for glob in globs
    )


def is_named(name: str, prefixes: Sequence[str]) -> bool:
    """As pytest matches a class or a function: by a prefix or a glob."""
    return any(name.startswith(one) or fnmatch.fnmatchcase(name, one) for one in prefixes)


def _is_under(path: str, globs: Sequence[str]) -> bool:
    tops = map(posixpath.normpath, globs)
    return any(top == "." or fnmatch.fnmatchcase(f"{path}/", f"{top}/*") for top in tops)


def _options(text: str, name: str, section: str) -> Mapping[str, Any]:
    if name.endswith(".toml"):
        table = tomllib.loads(text)
        for key in section.split("."):
            table = table[key]
        return dict(table.get("ini_options", table))
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    parser.read_string(text)
    return parser[section]
