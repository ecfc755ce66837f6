"""The subcommands of git that change the files of the working tree."""

import attrs

from agentsensors._effects.shell.arguments import split
from agentsensors._effects.shell.programs.changers import move, patching
from agentsensors._effects.shell.programs.git import records
from agentsensors._effects.shell.rules import (
    LOOK,
    UNKNOWN,
    Program,
    Stream,
    Use,
    doubt,
    has_suffix,
    table,
    writes,
)
from agentsensors._effects.shell.words import Words, is_literal
from agentsensors._effects.targets import How, WriteTarget

_BRANCHING = "-b -B -c -C --orphan --create --force-create"


def _puts_back(paths: Words, revision: str = "HEAD") -> Use:
    """From `HEAD`, only what has changed in a folder is put back. From another revision, any file may be."""
    how: How = "changed" if revision == "HEAD" else "entry"
    targets = [
        # Git matches a quoted wildcard itself, among the files that it tracks.
        WriteTarget(path, "entry" if has_suffix(path) and "*" not in path else how)
        for path in paths
    ]
    return Use("write", targets=tuple(targets))


def _moves_head(*, discards: bool) -> Use:
    """Which files differ between two commits cannot be seen. With `--force`, uncommitted work goes too."""
    return attrs.evolve(_puts_back(["."]), kind="unknown") if discards else UNKNOWN


def _checkout(words: Words, stdin: Stream) -> Use:
    if "--" in words[:-1]:
        at = words.index("--")
        return _puts_back(words[at + 1 :], *split(words[:at]).operands[:1])
    arguments = split(words, _BRANCHING)
    if arguments.has(f"{_BRANCHING} -f --force --detach") or not arguments.operands:
        return _switch(words, stdin)
    first, *rest = arguments.operands
    if first.startswith((".", "/")) or _is_file_name(first) or (rest and first.endswith("/")):
        return _puts_back(arguments.operands)
    if rest:
        return _puts_back(rest, first)
    # One bare name is a branch or a folder. If it is a branch, no changed file is found in it.
    return attrs.evolve(
        _puts_back([first] if is_literal(first) and not has_suffix(first) else []), kind="unknown"
    )


def _is_file_name(word: str) -> bool:
    """`setup.py`, and not a tag such as `v1.2` or a branch such as `stable/4.2.x`."""
    stem, _, suffix = word.rpartition(".")
    return has_suffix(word) and suffix[:1].isalpha() and not (suffix == "x" and stem[-1:].isdigit())


def _switch(words: Words, stdin: Stream) -> Use:
    return _moves_head(discards=split(words, _BRANCHING).has("-f --force --discard-changes"))


def _reset(words: Words, stdin: Stream) -> Use:
    if "--hard" in words:
        return _moves_head(discards=True)
    return UNKNOWN if "--merge" in words or "--keep" in words else records()


def _restore(words: Words, stdin: Stream) -> Use:
    arguments = split(words, "-s --source")
    if arguments.has("-S --staged") and not arguments.has("-W --worktree"):
        return records()
    return (
        _puts_back(arguments.operands, *arguments.values("-s --source")[-1:])
        if arguments.operands
        else UNKNOWN
    )


def _stash(words: Words, stdin: Stream) -> Use:
    arguments = split(words, "-m --message")
    verb, *paths = arguments.operands or ["push"]
    if "--" in words and verb != "push":  # `git stash -- FILE`
        verb, paths = "push", arguments.operands
    if verb not in ("push", "save"):
        return Use("unknown", verb)
    paths = (paths if verb == "push" else []) or ["."]  # what follows `save` is a message
    targets = _puts_back(paths).targets + records().targets
    if arguments.find("-u -a --include-untracked --all"):
        targets += writes(paths, how="unversioned" if arguments.has("-a --all") else "untracked").targets
    return Use("write", targets=targets)


def _clean(words: Words, stdin: Stream) -> Use:
    arguments = split(words, "-e --exclude")
    if arguments.has("-n --dry-run") and not arguments.find("-i --no-dry-run"):
        return doubt(arguments) or LOOK
    return writes(arguments.operands or ["."], how="unversioned" if arguments.has("-x -X") else "untracked")


def _rm(words: Words, stdin: Stream) -> Use:
    arguments = split(words)
    if arguments.has("-n --dry-run"):
        return doubt(arguments) or LOOK
    return records() if arguments.has("--cached") else writes(arguments.operands, how="entry")


def _mv(words: Words, stdin: Stream) -> Use:
    arguments = split(words)
    return doubt(arguments) or LOOK if arguments.has("-n --dry-run") else move(words, stdin)


def _apply(words: Words, stdin: Stream) -> Use:
    checking = Program(needs="--check --stat --numstat --summary", unsafe="--apply --build-fake-ancestor")
    use = checking(words, stdin)
    if use.kind == "look":
        return use
    patches = [word for word in split(words, "-p -C --directory --exclude --include").operands if word != "-"]
    return patching(patches, stdin, use.culprit)


TABLE = table(
    {
        "git checkout": _checkout,
        "git switch": _switch,
        "git reset": _reset,
        "git restore": _restore,
        "git stash": _stash,
        "git clean": _clean,
        "git rm": _rm,
        "git mv": _mv,
        "git apply": _apply,
    }
)
