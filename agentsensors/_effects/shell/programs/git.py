"""git and GitHub's client. A subcommand that is not listed is not known to only read."""

import re

from agentsensors._effects.shell.programs.utilities import move, patching
from agentsensors._effects.shell.rules import (
    LISTS,
    LOOK,
    Arguments,
    Judge,
    Program,
    Rule,
    Stream,
    Use,
    Wrapper,
    has_suffix,
    parsed,
    shows,
    split,
    table,
    unknown,
    writes,
    writes_some,
)
from agentsensors._effects.shell.words import NAME, Words, is_literal
from agentsensors._effects.targets import How, WriteTarget

_OWN_OPTIONS = Wrapper(
    "-P --no-pager --no-optional-locks --literal-pathspecs --no-replace-objects --bare --version -v -h",
    valued="-c --git-dir --work-tree",
    folder="-C",
    program="git",
)
# Other settings can name a program to run.
_SAFE_SETTING = (
    r"(?i)(?:(?:color|advice|log|grep|status|blame|column|user|i18n)\.[\w.]+|safe\.directory"
    r"|core\.(?:quotepath|abbrev|whitespace|autocrlf|filemode)"
    r"|diff\.(?:renames|noprefix|algorithm|context|mnemonicprefix|colormoved))(?:=.*)?"
    r"|(?:core\.pager|pager\.\w+)=(?:cat|false)?|core\.fsmonitor=false"
)
_HISTORY = Program(valued="-n -S -G -L --grep --author --since --until", outputs="--output", style="exact")
_FILTERS = "--contains --no-contains --merged --no-merged --points-at"
_LIST_OPTIONS = f"-l --list -i --ignore-case --color --no-color --column --no-column --omit-empty {_FILTERS}"
# `./src` or `setup.py`, and not a tag such as `v1.2` or a branch such as `stable/4.2.x`.
_FILE_NAME = r"^[./]|(?<=[^/])\.(?!(?<=\d\.)x$)[A-Za-z][^./]*$"
_BRANCHING = "-b -B -c -C --orphan --create --force-create"
_RECORDS = writes_some(folder=".git")


def _records(arguments: Arguments) -> Use:
    """A command that changes the repository, and no file of the working tree."""
    return _RECORDS


def _dry_run_or(otherwise: Judge, valued: str = "", dry: str = "--dry-run -n") -> Program:
    return Program(
        valued=valued,
        needs=dry,
        unsafe="-e -i -p --edit --interactive --patch --no-dry-run",
        otherwise=otherwise,
    )


def _git(words: Words, stdin: Stream) -> Use:
    settings = split(words, "-c -C --git-dir --work-tree", in_order=True).values("-c")
    use = _OWN_OPTIONS(words, stdin)
    if unsafe := [setting for setting in settings if not re.fullmatch(_SAFE_SETTING, setting)]:
        return use.doubted(f"-c {unsafe[0]}")
    return use


def _history(words: Words, stdin: Stream) -> Use:
    use = _HISTORY(words, stdin)
    formats = {word.rpartition("=")[2].rpartition(":")[2] for word in words if word.startswith("--")}
    if use == LOOK and formats & {"--name-only", "%H", "%h"}:
        return LISTS
    return use


def _show(words: Words, stdin: Stream) -> Use:
    """`git show REVISION:PATH` prints a file, which need not be as it is on disk."""
    use = _history(words, stdin)
    files = [NAME + word.partition(":")[2] for word in words if ":" in word and not word.startswith("-")]
    if files and use == LOOK:
        return shows(files, stdin)
    return use


def _grep(words: Words, stdin: Stream) -> Use:
    use = Program(valued="-e -f -A -B -C -m", unsafe="-O --open-files-in-pager")(words, stdin)
    if use == LOOK and {"-l", "--name-only"}.intersection(words):
        return LISTS
    return use


def _listing(lists: str, safe: str = "", attached: str = "") -> Rule:
    """For `branch` and `tag`, whose operand is a name to create unless a flag in `lists` is there."""

    @parsed("--sort --format", attached=attached)
    def rule(arguments: Arguments) -> Use:
        creates = arguments.operands and not arguments.has(f"{lists} -l --list {_FILTERS}")
        if creates or arguments.other_than(f"{safe} {lists} {_LIST_OPTIONS} --sort --format"):
            return _RECORDS
        return LISTS

    return rule


@parsed("-f --file --blob --type --default")
def _config(arguments: Arguments) -> Use:
    gets = "-l --list --get --get-all --get-regexp --get-urlmatch --get-color --get-colorbool"
    safe = (
        "-f --file --blob --type --default --global --local --system --worktree --show-origin --show-scope "
        "--name-only --includes --no-includes --bool --int --path -z --null"
    )
    is_one_key = not arguments.has_more_operands_than(1) and "." in "".join(arguments.operands)
    if (arguments.has(gets) or is_one_key) and not arguments.other_than(f"{gets} {safe}"):
        return LOOK
    return _RECORDS


def _reflog(words: Words, stdin: Stream) -> Use:
    if {"expire", "delete", "drop", "write"}.intersection(words):
        return _RECORDS
    return _history(words, stdin)


@parsed()
def _symbolic_ref(arguments: Arguments) -> Use:
    if arguments.other_than("-q --quiet --short") or arguments.has_more_operands_than(1):
        return _RECORDS
    return LISTS


def _format_patch(arguments: Arguments) -> Use:
    return writes_some(folder=arguments.value("-o --output-directory", "."))


def _alone(words: Words, stdin: Stream) -> Use:
    """For a subcommand that lists when it is given no verb."""
    return LOOK if set(words) <= {"-v", "--verbose"} else unknown(words[0])


def _puts_back(paths: Words, revision: str = "HEAD") -> Use:
    """From `HEAD`, only what has changed in a folder is put back. From another revision, any file may be."""
    how: How = "changed" if revision == "HEAD" else "entry"
    targets = [
        # Git matches a quoted wildcard itself, among the files that it tracks.
        WriteTarget(path, "entry" if has_suffix(path) and "*" not in path else how)
        for path in paths
    ]
    return Use("write", targets=tuple(targets))


@parsed(_BRANCHING)
def _switch(arguments: Arguments) -> Use:
    """Which files differ between two commits cannot be seen. With `--force`, uncommitted work goes too."""
    discarded = ["."] if arguments.has("-f --force --discard-changes --hard") else []
    return _puts_back(discarded).doubted()


def _checkout(words: Words, stdin: Stream) -> Use:
    if "--" in words[:-1]:
        at = words.index("--")
        return _puts_back(words[at + 1 :], *split(words[:at]).operands[:1])
    arguments = split(words, _BRANCHING)
    if arguments.has(f"{_BRANCHING} -f --force --detach") or not arguments.operands:
        return _switch(words, stdin)
    first, *rest = arguments.operands
    if re.search(_FILE_NAME, first) or (rest and first.endswith("/")):
        return _puts_back(arguments.operands)
    if rest:
        return _puts_back(rest, first)
    # One bare name is a branch or a folder. If it is a branch, no changed file is found in it.
    return _puts_back([first] if is_literal(first) and not has_suffix(first) else []).doubted()


def _reset(words: Words, stdin: Stream) -> Use:
    if split(words).has("--hard --merge --keep"):
        return _switch(words, stdin)
    return _RECORDS


@parsed("-s --source")
def _restore(arguments: Arguments) -> Use:
    if arguments.has("-S --staged") and not arguments.has("-W --worktree"):
        return _RECORDS
    return _puts_back(arguments.operands, arguments.value("-s --source", "HEAD"))


def _stash(words: Words, stdin: Stream) -> Use:
    arguments = split(words, "-m --message")
    verb, *paths = arguments.operands or ["push"]
    if "--" in words and verb != "push":  # `git stash -- FILE`
        verb, paths = "push", arguments.operands
    if verb not in ("push", "save"):
        return unknown(verb)
    if verb == "save" or not paths:  # what follows `save` is a message
        paths = ["."]
    targets = _puts_back(paths).targets + _RECORDS.targets
    if arguments.find("-u -a --include-untracked --all"):
        targets += writes(paths, how="unversioned" if arguments.has("-a --all") else "untracked").targets
    return Use("write", targets=targets)


def _clean(arguments: Arguments) -> Use:
    return writes(arguments.operands or ["."], how="unversioned" if arguments.has("-x -X") else "untracked")


def _rm(arguments: Arguments) -> Use:
    if arguments.has("--cached"):
        return _RECORDS
    return writes(arguments.operands, how="entry")


def _apply(arguments: Arguments) -> Use:
    return patching([word for word in arguments.operands if word != "-"], arguments.stdin)


TABLE = table(
    {
        "git": _git,
        "git: log, diff, whatchanged, shortlog, blame, annotate, range-diff, diff-tree, diff-files, "
        "diff-index, stash list, stash show": _history,
        "git show": _show,
        "git: ls-files, ls-tree, rev-parse, merge-base, describe, name-rev, check-ignore": Program("names"),
        "git rev-list": Program("names", outputs="--output", style="exact"),
        "git: status, cat-file, show-ref, show-branch, for-each-ref, count-objects, check-attr, cherry, var, "
        "version, verify-commit, verify-tag, verify-pack, check-ref-format, check-mailmap, patch-id, "
        "stripspace, worktree list, remote show, remote get-url, remote -v show, submodule status, "
        "submodule summary, notes list, notes show, bisect log, sparse-checkout list, rerere status, "
        "rerere diff, bundle verify, bundle list-heads, lfs ls-files, lfs status, lfs version, "
        "config get, config list": Program(),
        "git: remote, submodule, notes": _alone,
        "git help": Program(only="-a -g --all"),
        "git ls-remote": Program(unsafe="--upload-pack --exec -u"),
        "git fsck": Program(unsafe="--lost-found"),
        "git hash-object": Program(unsafe="-w"),
        "git archive": Program(outputs="-o --output", unsafe="--exec --remote"),
        "git format-patch": Program(
            valued="-o --output-directory",
            needs="--stdout --output",
            outputs="--output",
            unsafe="-o --output-directory",
            otherwise=_format_patch,
            style="exact",
        ),
        "git: add, prune, remote prune, worktree prune": _dry_run_or(_records),
        "git commit": _dry_run_or(_records, "-m -F -C -c --message", dry="--dry-run"),
        "git: update-ref, update-index, stash drop, stash clear": parsed()(_records),
        "git grep": _grep,
        "git branch": _listing(
            "--show-current", "-a -r -v -q --all --remotes --verbose --abbrev --no-abbrev"
        ),
        "git tag": _listing("-n -v --verify", attached="-n"),
        "git config": _config,
        "git reflog": _reflog,
        "git symbolic-ref": _symbolic_ref,
        "gh: pr view, pr list, pr diff, pr checks, pr status, issue view, issue list, issue status, "
        "run view, run list, repo view, release view, release list, workflow view, workflow list, "
        "search, auth status": Program(),
        "gh api": Program(valued="-q -H -t --jq --header --template", only="-i --paginate --include"),
        "git checkout": _checkout,
        "git switch": _switch,
        "git reset": _reset,
        "git restore": _restore,
        "git stash": _stash,
        "git clean": Program(
            valued="-e --exclude", needs="--dry-run -n", unsafe="-i --no-dry-run", otherwise=_clean
        ),
        "git rm": _dry_run_or(_rm),
        "git mv": _dry_run_or(move),
        "git apply": Program(
            valued="-p -C --directory --exclude --include",
            needs="--check --stat --numstat --summary",
            unsafe="--apply --build-fake-ancestor",
            otherwise=_apply,
        ),
    }
)
