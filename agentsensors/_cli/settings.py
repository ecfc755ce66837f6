"""The pipeline of a command: from `--pipeline MODULE:NAME`, or from `[tool.agentsensors]`.

A project's settings are plain values and never name code, so that starting a command in a folder that
you have just cloned runs nothing from it.
"""

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Collection, Mapping
from importlib import import_module
from pathlib import Path
from typing import Any, TypeAlias

import attrs

from agentsensors import Catalogue, MemoryStore, Pipeline, Store
from agentsensors._cli import UsageError
from agentsensors._standard import PARTS, standard_pipeline

Table: TypeAlias = Mapping[str, Any]

# The keys that name no middleware, with their defaults.
_GENERAL: Table = {"observe": False, "tools": {}, "programs": {}}
# These options take code, or name a place that a cloned project must not choose.
_NOT_SETTINGS = {"root", "path", "name", "approve", "count", "runners"}
# What a file may give for an option, by the type of the option's default. The first match decides.
_TYPES: dict[Any, tuple[set[type], str]] = {
    bool: ({bool}, "true or false"),
    int: ({int}, "a whole number"),
    float: ({int, float}, "a number"),
    str: ({str}, "a string"),
    tuple: ({list}, "a list"),
    Mapping: ({dict}, "a table"),
}


def add_options(parser: ArgumentParser, *, root_help: str = "the current one") -> None:
    """Add `--root` and `--pipeline`, which `load_pipeline` reads."""
    parser.add_argument("--root", default=".", help=f"the project's folder (default: {root_help})")
    parser.add_argument(
        "--pipeline", metavar="MODULE:NAME", help="your own Pipeline, in place of [tool.agentsensors]"
    )


def load_pipeline(options: Namespace, store: Store | None = None, **defaults: bool) -> Pipeline:
    """The pipeline for a conversation. `store` is used unless the user's own pipeline has a lasting one.

    Raises:
        UsageError: The settings are wrong, or `--pipeline` names no pipeline.
    """
    root = project_root(options.root)
    if options.pipeline:
        return import_pipeline(options.pipeline, root, root, store)
    return build_pipeline({**defaults, **read_table(root)}, root, store)


def project_root(folder: str) -> Path:
    """`folder` as an absolute path. Raises `UsageError` if it does not exist."""
    root = Path(folder).expanduser().absolute()
    if not root.is_dir():
        raise UsageError(f"{folder} is not a folder. Give the project's with --root.")
    return root


def read_table(root: Path) -> Table:
    """The `[tool.agentsensors]` table of the project, which may be empty."""
    path = root / "pyproject.toml"
    try:
        data = path.read_bytes() if path.is_file() else b""
        # A file that says nothing of us is not ours to complain about, even while the agent has it broken.
        if b"agentsensors" not in data.replace(b"\0", b""):
            return {}
        import tomllib

        table = tomllib.loads(data.decode("utf-8-sig")).get("tool", {}).get("agentsensors", {})
    except (OSError, ValueError, AttributeError) as error:
        raise UsageError(f"{path} cannot be read as TOML in UTF-8: {error}") from error
    if not isinstance(table, dict):
        raise UsageError(f"tool.agentsensors in {path} must be a table, not {table!r:.60}.")
    return table


def build_pipeline(table: Table, root: Path, store: Store | None) -> Pipeline:
    """`standard_pipeline` without its gate, as `table` changes it."""
    _check_keys(table, [*PARTS, *_GENERAL], "tool.agentsensors")
    parts = {**_GENERAL, "gate": False, **table}
    try:
        for key, setting in table.items():
            _check_setting(key, setting, root)
        catalogue = Catalogue(tools=parts.pop("tools"), programs=parts.pop("programs"))
        observe = parts.pop("observe")
        return Pipeline(standard_pipeline(root, **parts), catalogue=catalogue, store=store, observe=observe)
    except (TypeError, ValueError) as error:
        raise UsageError(f"[tool.agentsensors] in pyproject.toml: {error}") from error


def import_pipeline(reference: str, folder: Path, root: Path, store: Store | None) -> Pipeline:
    """The pipeline `MODULE:NAME` in `folder`, or the one that the function of that name makes from `root`."""
    module, _, name = reference.partition(":")
    if not (module and name):
        raise UsageError(f"--pipeline takes MODULE:NAME, such as sensors:pipeline, not {reference!r}.")
    # Last on the path, so that a project's file cannot stand in for a library that we import later.
    sys.path.append(str(folder))
    try:
        found = getattr(import_module(module), name)
        pipeline = found(root) if callable(found) else found
    except Exception as error:
        raise UsageError(f"--pipeline {reference} failed with {type(error).__name__}: {error}") from error
    if not isinstance(pipeline, Pipeline):
        raise UsageError(f"--pipeline {reference} must give a Pipeline, not {pipeline!r:.60}.")
    return Pipeline(pipeline, store=store) if isinstance(pipeline.store, MemoryStore) else pipeline


def _check_setting(key: str, setting: object, root: Path) -> None:
    where = f"tool.agentsensors.{key}"
    if key in _GENERAL:
        _check_type(setting, _GENERAL[key], where)
    elif isinstance(setting, dict):
        standard: Any = PARTS[key].make(root, {})
        _check_keys(
            setting, {one.name for one in attrs.fields(type(standard)) if one.init} - _NOT_SETTINGS, where
        )
        for option, value in setting.items():
            _check_type(value, getattr(standard, option), f"{where}.{option}")
    elif not isinstance(setting, bool):
        raise UsageError(f"{where} must be true, false or a table of options, not {setting!r:.60}.")


def _check_keys(table: Table, known: Collection[str], where: str) -> None:
    for key in table:
        if key == "pipeline":
            raise UsageError(f"[{where}] cannot name code. Pass --pipeline MODULE:NAME yourself.")
        if key not in known:
            listed = ", ".join(sorted(known)) or "none"
            raise UsageError(f"[{where}] in pyproject.toml has no key {key!r}. Its keys: {listed}.")


def _check_type(value: object, default: object, where: str) -> None:
    """Python would take the string "false" for true, so a value must be of its default's kind."""
    for kind, (allowed, words) in _TYPES.items():
        if isinstance(default, kind):
            if type(value) not in allowed:
                raise UsageError(f"{where} in pyproject.toml must be {words}, not {value!r:.60}.")
            return
