"""Programs whose job is to change files: what they write, and the forms in which they only list."""

import re

import attrs

from agentsensors._effects.shell.rules import (
    DEVICES,
    LOOK,
    UNKNOWN,
    Arguments,
    Program,
    Rule,
    Stream,
    Use,
    parsed,
    split,
    table,
    unknown,
    writes,
    writes_some,
)
from agentsensors._effects.shell.words import NAME, TEMPORARY, Words
from agentsensors._effects.targets import How, WriteTarget, copy_of, patch_paths

_COPY_VALUED = "-t -S -m -o -g --target-directory --suffix --mode --owner --group"
_DD_READS = re.compile(r"(?:if|of|[io]?bs|count|skip|status|conv|iflag)=")
_TAR_VALUED = "-f -C -T -X -b -H --file --directory --exclude"
_TAR_SAFE = (
    "-c -t -d -x -O -v -z -j -J -a -Z --list --diff --compare --extract --to-stdout --verbose --gzip "
    "--bzip2 --xz --zstd --wildcards --strip-components --numeric-owner --full-time"
)


def _changes(valued: str = "", first: int = 0, how: How = "content") -> Rule:
    """A program that writes its operands, from the `first` on."""
    return parsed(valued)(lambda arguments: writes(arguments.operands[first:], how=how))


@parsed()
def _chmod(arguments: Arguments) -> Use:
    if arguments.has("-r -w -x --reference"):  # `chmod -x FILE` has its mode among the options
        return writes(arguments.operands)
    return writes(arguments.operands[1:])


@parsed("-p --suffix")
def _mktemp(arguments: Arguments) -> Use:
    if arguments.has("-u --dry-run"):
        return LOOK
    path = TEMPORARY
    if folder := arguments.value("-p --tmpdir"):
        path = f"{folder}/{NAME}"
    elif arguments.operands and not arguments.has("-t --tmpdir"):
        path = arguments.operands[0].replace("XXX", NAME)
    return attrs.evolve(writes([path]), output=Stream(is_names=True, text=path))


def _arrival(arguments: Arguments, how: How) -> WriteTarget:
    """The destination of `cp`, `mv`, `ln` or `install`, with its sources."""
    sources = tuple(arguments.operands)
    if (folder := arguments.value("-t --target-directory")) or len(sources) < 2:
        return WriteTarget(f"{folder or '.'}/", how, sources=sources)
    return WriteTarget(sources[-1], how, sources=sources[:-1])


@parsed(_COPY_VALUED)
def _copy(arguments: Arguments) -> Use:
    arrival = _arrival(arguments, "content")
    return Use("write", targets=() if arrival.path in DEVICES else (arrival,))


@parsed(_COPY_VALUED)
def _link(arguments: Arguments) -> Use:
    arrival = _arrival(arguments, "entry")
    if arrival.path.endswith("/"):
        return writes((copy_of(source, arrival.path) for source in arrival.sources), how="entry")
    return writes([arrival.path], how="entry")


def move(arguments: Arguments) -> Use:
    arrival = _arrival(arguments, "entry")
    return Use("write", targets=(*writes(arrival.sources, how="entry").targets, arrival))


def _dd(words: Words, stdin: Stream) -> Use:
    use = writes((word.removeprefix("of=") for word in words if word.startswith("of=")), "of=")
    if use.targets:
        return use
    return LOOK if all(map(_DD_READS.match, words)) else UNKNOWN


def patching(files: Words, stdin: Stream) -> Use:
    """A program that applies the patches in `files`, or else the one on its input."""
    if stdin.text is not None and not files:
        return writes(patch_paths(stdin.text))
    if patches := files or stdin.files:
        return writes(patches, how="patch")
    return writes_some()


def _apply_patch(words: Words, stdin: Stream) -> Use:
    return patching([], Stream(text=words[0]) if words else stdin)


def _patch(arguments: Arguments) -> Use:
    folder = arguments.value("-d --directory")
    if arguments.operands:
        return attrs.evolve(writes(arguments.operands[:1]), folder=folder)
    if folder and arguments.stdin.text is None:  # the patch is in one folder, and its paths start in another
        return writes_some(folder=folder)
    return attrs.evolve(patching(arguments.values("-i --input"), arguments.stdin), folder=folder)


def _tar(words: Words, stdin: Stream) -> Use:
    if words and words[0].isalpha():  # the old style, in which `tar tfv a.tar` is `tar -t -f a.tar -v`
        rest, flags = iter(words[1:]), []
        for letter in words[0]:
            flags.append(f"-{letter}")
            if flags[-1] in _TAR_VALUED.split():
                flags.append(next(rest, ""))
        words = [*flags, *rest]
    return _tar_with_dashes(words, stdin)


@parsed(_TAR_VALUED)
def _tar_with_dashes(arguments: Arguments) -> Use:
    archive = writes(path for path in arguments.values("-f --file") if path != "-")
    if archive.targets and arguments.has("-c -r -u --create --append --update --delete"):
        return archive
    if flag := arguments.other_than(f"{_TAR_SAFE} {_TAR_VALUED}"):
        return unknown(flag)
    if arguments.has("-c -t -d -O --list --diff --compare --to-stdout"):
        return LOOK
    return writes_some("without -t", arguments.value("-C --directory", "."))


# Options count only before the archive's name. After it, `-l` is a member to extract.
@parsed("-d -P", in_order=True)
def _unzip(arguments: Arguments) -> Use:
    if arguments.has("-l -v -t -p -c -z -Z") and not arguments.has("-T"):
        return LOOK
    return writes_some("without -l", split(arguments.operands, "-d").value("-d", arguments.value("-d", ".")))


@parsed("-S -T -o --suffix")
def _compressor(arguments: Arguments) -> Use:
    if flag := arguments.find("-o --rm --files --files0 --train"):
        return attrs.evolve(writes(arguments.values("-o"), flag), kind="unknown")
    if not arguments.operands or arguments.has("-c -l -t --stdout --to-stdout --list --test"):
        return LOOK
    # Each file gets a packed or unpacked twin beside it, whose name depends on the program.
    replaced = [] if arguments.has("-k --keep") else arguments.operands
    return writes([*replaced, *(file + NAME for file in arguments.operands)], "without -c")


TABLE = table(
    {
        "rm, rmdir, unlink": _changes(how="entry"),
        "shred": _changes("-n -s"),
        "touch": _changes("-d -r -t --date --reference"),
        "truncate": _changes("-s -r --size --reference"),
        "sponge, dos2unix, unix2dos": _changes(),
        "chown, chgrp": _changes(first=1),
        "chmod": _chmod,
        "mkdir": _changes("-m --mode", how="folder"),
        "mktemp": _mktemp,
        "cp, install": _copy,
        "ln": _link,
        "mv": parsed(_COPY_VALUED)(move),
        "dd": _dd,
        "patch": Program(
            valued="-p -i -d -F -B -D -V -Y -z -g --input --directory --strip",
            outputs="-o -r --output --reject-file",
            needs="--dry-run -o --output",
            otherwise=_patch,
        ),
        "apply_patch": _apply_patch,
        "tar, bsdtar": _tar,
        "unzip": _unzip,
        "zip": Program(needs="-sf -show-files", only="-q", operands=1, style="go"),
        "gzip, gunzip, bzip2, bunzip2, xz, unxz, zstd, unzstd": _compressor,
        "7z l, 7z t, jar tf, jar tvf, ar t, ar tv": Program(),
        "rsync": Program(
            valued="--exclude --include",
            needs="-n --dry-run --list-only",
            only="-a -v -r -i -c -h -z -u --delete --archive --verbose --itemize-changes --checksum",
        ),
    }
)
