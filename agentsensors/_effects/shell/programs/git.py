"""git and GitHub's client. A subcommand that is not listed is not known to only read."""

import re

import attrs

from agentsensors._effects.shell.programs.changers import move, patching
from agentsensors._effects.shell.rules import (
    KEYED,
    LOOK,
    NAMES,
    UNKNOWN,
    Arguments,
    Program,
    Stream,
    Subcommands,
    Use,
    doubt,
    has_suffix,
    looks,
    split,
    table,
    writes,
    writes_some,
)
from agentsensors._effects.shell.words import NAME, Words, is_literal
from agentsensors._effects.targets import How, WriteTarget

_OWN_OPTIONS = Subcommands(
    "git",
    "-P --no-pager --no-optional-locks --literal-pathspecs --no-replace-objects --bare --version -v -h",
    valued="-c --git-dir --work-tree",
    folder="-C",
    alone=True,
)
# Other settings can name a program to run.
_SAFE_SETTING = re.compile(
    r"(?:(?:color|advice|log|grep|status|blame|column|user|i18n)\.[\w.]+|safe\.directory"
    r"|core\.(?:quotepath|abbrev|whitespace|autocrlf|filemode)"
    r"|diff\.(?:renames|noprefix|algorithm|context|mnemonicprefix|colormoved))(?:=.*)?"
    r"|(?:core\.pager|pager\.\w+)=(?:cat|false)?|core\.fsmonitor=false",
    re.IGNORECASE,
)
_HISTORY = Program(valued="-n -S -G -L --grep --author --since --until", outputs="--output", style="exact")
_FILTERS = "--contains --no-contains --merged --no-merged --points-at"
_LIST_OPTIONS = f"-l --list -i --ignore-case --color --no-color --column --no-column --omit-empty {_FILTERS}"
_BRANCHING = "-b -B -c -C --orphan --create --force-create"


def records(culprit: str = "") -> Use:
    """A command that changes the repository, and no file of the working tree."""
    return writes_some(culprit, ".git")


@attrs.frozen
class _DryRunOr:
    """A subcommand that only looks with `--dry-run`, and otherwise changes the repository."""

    dry: str = "-n --dry-run"
    valued: str = ""

    def __call__(self, words: Words, stdin: Stream) -> Use:
        arguments = split(words, self.valued)
        if arguments.has(self.dry) and not arguments.find(
            "-e -i -p --edit --interactive --patch --no-dry-run"
        ):
            return doubt(arguments) or LOOK
        return records()


def _git(words: Words, stdin: Stream) -> Use:
    settings = split(words, "-c -C --git-dir --work-tree", in_order=True).values("-c")
    use = _OWN_OPTIONS(words, stdin)
    if unsafe := [setting for setting in settings if not _SAFE_SETTING.fullmatch(setting)]:
        return attrs.evolve(use, kind="unknown", culprit=f"-c {unsafe[0]}")
    return use


def _history(words: Words, stdin: Stream) -> Use:
    use = _HISTORY(words, stdin)
    formats = {word.rpartition("=")[2].rpartition(":")[2] for word in words if word.startswith("--")}
    if use == LOOK and formats & {"--name-only", "%H", "%h"}:
        return looks(NAMES)
    if use == LOOK and "--oneline" in words:
        return looks(KEYED)
    return use


def _show(words: Words, stdin: Stream) -> Use:
    """`git show REVISION:PATH` prints a file, which need not be as it is on disk."""
    use = _history(words, stdin)
    files = [NAME + word.partition(":")[2] for word in words if ":" in word and not word.startswith("-")]
    if files and use == LOOK:
        return looks(Stream(tuple(files)))
    return use


def _grep(words: Words, stdin: Stream) -> Use:
    use = Program(valued="-e -f -A -B -C -m", unsafe="-O --open-files-in-pager")(words, stdin)
    if use == LOOK and ("-l" in words or "--name-only" in words):
        return looks(NAMES)
    return use


def _listing(arguments: Arguments, safe: str, lists: str) -> Use:
    """For `branch` and `tag`, whose operand is a name to create unless a flag in `lists` is there."""
    if flag := arguments.other_than(f"{safe} {lists} {_LIST_OPTIONS} --sort --format"):
        return doubt(arguments) or records(flag)
    if arguments.operands and not arguments.has(f"{lists} -l --list {_FILTERS}"):
        return records(arguments.operands[0])
    return looks(NAMES)


def _branch(words: Words, stdin: Stream) -> Use:
    safe = "-a -r -v -q --all --remotes --verbose --abbrev --no-abbrev"
    return _listing(split(words, "--sort --format"), safe, "--show-current")


def _tag(words: Words, stdin: Stream) -> Use:
    return _listing(split(words, "--sort --format", attached="-n"), "", "-n -v --verify")


def _config(words: Words, stdin: Stream) -> Use:
    arguments = split(words, "-f --file --blob --type --default")
    gets = "-l --list --get --get-all --get-regexp --get-urlmatch --get-color --get-colorbool"
    safe = (
        "-f --file --blob --type --default --global --local --system --worktree --show-origin --show-scope "
        "--name-only --includes --no-includes --bool --int --path -z --null"
    )
    if flag := arguments.other_than(f"{gets} {safe}"):
        return doubt(arguments) or records(flag)
    is_one_key = not arguments.has_more_operands_than(1) and "." in "".join(arguments.operands)
    if arguments.has(gets) or is_one_key:
        return LOOK
    return records("with a value")


def _reflog(words: Words, stdin: Stream) -> Use:
    if verb := next((word for word in words if word in ("expire", "delete", "drop", "write")), None):
        return records(verb)
    return _history(words, stdin)


def _symbolic_ref(words: Words, stdin: Stream) -> Use:
    arguments = split(words)
    if arguments.other_than("-q --quiet --short") or arguments.has_more_operands_than(1):
        return records()
    return looks(NAMES)


def _format_patch(words: Words, stdin: Stream) -> Use:
    arguments = split(words, "-o --output-directory", abbreviates=False)
    if arguments.has("--stdout --output"):
        return Program(outputs="--output -o --output-directory")(words, stdin)
    return writes_some("without --stdout", *arguments.values("-o --output-directory")[-1:])


def _alone(words: Words, stdin: Stream) -> Use:
    """For a subcommand that lists when it is given no verb."""
    if set(words) <= {"-v", "--verbose"}:
        return LOOK
    return Use("unknown", words[0])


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
    if discards:
        return attrs.evolve(_puts_back(["."]), kind="unknown")
    return UNKNOWN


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
    if "--merge" in words or "--keep" in words:
        return UNKNOWN
    return records()


def _restore(words: Words, stdin: Stream) -> Use:
    arguments = split(words, "-s --source")
    if arguments.has("-S --staged") and not arguments.has("-W --worktree"):
        return records()
    if arguments.operands:
        return _puts_back(arguments.operands, *arguments.values("-s --source")[-1:])
    return UNKNOWN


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
    if arguments.has("--cached"):
        return records()
    return writes(arguments.operands, how="entry")


def _mv(words: Words, stdin: Stream) -> Use:
    arguments = split(words)
    if arguments.has("-n --dry-run"):
        return doubt(arguments) or LOOK
    return move(words, stdin)


def _apply(words: Words, stdin: Stream) -> Use:
    checking = Program(needs="--check --stat --numstat --summary", unsafe="--apply --build-fake-ancestor")
    use = checking(words, stdin)
    if use.kind == "look":
        return use
    patches = [word for word in split(words, "-p -C --directory --exclude --include").operands if word != "-"]
    return patching(patches, stdin, use.culprit)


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
        "git format-patch": _format_patch,
        "git: add, prune, remote prune, worktree prune": _DryRunOr(),
        "git commit": _DryRunOr("--dry-run", "-m -F -C -c --message"),
        "git: update-ref, update-index, stash drop, stash clear": lambda words, stdin: records(),
        "git grep": _grep,
        "git branch": _branch,
        "git tag": _tag,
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
        "git clean": _clean,
        "git rm": _rm,
        "git mv": _mv,
        "git apply": _apply,
    }
)
