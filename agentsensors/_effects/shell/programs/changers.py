"""Programs whose job is to change files: what they write, and the forms in which they only list."""

import attrs

from agentsensors._effects.patches import patch_paths
from agentsensors._effects.shell.rules import (
    LOOK,
    UNKNOWN,
    Program,
    Stream,
    Use,
    doubt,
    is_device,
    split,
    table,
    writes,
    writes_some,
)
from agentsensors._effects.shell.words import NAME, TEMPORARY, Words
from agentsensors._effects.targets import How, WriteTarget

_COPY_VALUED = "-t -S -m -o -g --target-directory --suffix --mode --owner --group"
_TAR_VALUED = "-f -C -T -X -b -H --file --directory --exclude"
_TAR_SAFE = (
    "-c -t -d -x -O -v -z -j -J -a -Z --list --diff --compare --extract --to-stdout --verbose --gzip "
    "--bzip2 --xz --zstd --wildcards --strip-components --numeric-owner --full-time"
)


@attrs.frozen
class _Changes:
    """Writes its operands, from the `first` on."""

    valued: str = ""
    first: int = 0
    how: How = "content"

    def __call__(self, words: Words, stdin: Stream) -> Use:
        return writes(split(words, self.valued).operands[self.first :], how=self.how)


def _chmod(words: Words, stdin: Stream) -> Use:
    arguments = split(words)
    if arguments.has("-r -w -x --reference"):  # `chmod -x FILE` has its mode among the options
        return writes(arguments.operands)
    return writes(arguments.operands[1:])


def _mktemp(words: Words, stdin: Stream) -> Use:
    arguments = split(words, "-p --suffix")
    if arguments.has("-u --dry-run"):
        return LOOK
    folders = [folder for folder in arguments.values("-p --tmpdir") if folder]
    if folders:
        path = f"{folders[-1]}/{NAME}"
    elif arguments.operands and not arguments.has("-t --tmpdir"):
        path = arguments.operands[0].replace("XXX", NAME)
    else:
        path = TEMPORARY
    return attrs.evolve(writes([path]), output=Stream(is_names=True, text=path))


def _ends(words: Words) -> tuple[list[str], str]:
    """The sources and the destination of `cp`, `mv`, `ln` or `install`."""
    arguments = split(words, _COPY_VALUED)
    if folders := arguments.values("-t --target-directory"):
        return arguments.operands, f"{folders[-1]}/"
    if len(arguments.operands) < 2:
        return arguments.operands, "./"
    return arguments.operands[:-1], arguments.operands[-1]


def _copy(words: Words, stdin: Stream) -> Use:
    sources, destination = _ends(words)
    if is_device(destination):
        return Use("write")
    return Use("write", targets=(WriteTarget(destination, sources=tuple(sources)),))


def _link(words: Words, stdin: Stream) -> Use:
    sources, destination = _ends(words)
    if not destination.endswith("/"):
        return writes([destination], how="entry")
    return writes([destination + source.rstrip("/").rpartition("/")[2] for source in sources], how="entry")


def move(words: Words, stdin: Stream) -> Use:
    sources, destination = _ends(words)
    arrival = WriteTarget(destination, "entry", sources=tuple(sources))
    return Use("write", targets=(*writes(sources, how="entry").targets, arrival))


def _dd(words: Words, stdin: Stream) -> Use:
    use = writes((word.removeprefix("of=") for word in words if word.startswith("of=")), "of=")
    reads = ("if", "of", "bs", "ibs", "obs", "count", "skip", "status", "conv", "iflag")
    if use.targets:
        return use
    if all(word.partition("=")[0] in reads for word in words):
        return LOOK
    return UNKNOWN


def patching(files: Words, stdin: Stream, culprit: str = "") -> Use:
    """A program that applies the patches in `files`, or else the one on its input."""
    if stdin.text is not None and not files:
        return writes(patch_paths(stdin.text), culprit)
    patches = files or stdin.files
    if patches:
        return writes(patches, culprit, "patch")
    return writes_some(culprit)


def _apply_patch(words: Words, stdin: Stream) -> Use:
    return patching([], Stream(text=words[0]) if words else stdin)


def _patch(words: Words, stdin: Stream) -> Use:
    valued = "-p -i -d -F -B -D -V -Y -z -g -o -r --input --directory --strip --output --reject-file"
    arguments = split(words, valued)
    if arguments.has("--dry-run") or arguments.find("-o --output"):
        return Program(valued=valued, outputs="-o -r --output --reject-file")(words, stdin)
    folder = "".join(arguments.values("-d --directory")[-1:])
    if arguments.operands:
        return attrs.evolve(writes(arguments.operands[:1]), folder=folder)
    if folder and stdin.text is None:  # the patch is in one folder, and its paths start in another
        return writes_some(folder=folder)
    return attrs.evolve(patching(arguments.values("-i --input"), stdin), folder=folder)


def _tar(words: Words, stdin: Stream) -> Use:
    if words and words[0].isalpha():  # the old style, in which `tar tfv a.tar` is `tar -t -f a.tar -v`
        rest, flags = list(words[1:]), []
        for letter in words[0]:
            flags.append(f"-{letter}")
            if rest and flags[-1] in _TAR_VALUED.split():
                flags.append(rest.pop(0))
        words = flags + rest
    arguments = split(words, _TAR_VALUED)
    archive = writes(path for path in arguments.values("-f --file") if path != "-")
    if archive.targets and arguments.has("-c -r -u --create --append --update --delete"):
        return archive
    if flag := arguments.other_than(f"{_TAR_SAFE} {_TAR_VALUED}"):
        return doubt(arguments) or Use("unknown", flag)
    lists = arguments.has("-c -t -d -O --list --diff --compare --to-stdout")
    if lists:
        return LOOK
    return writes_some("without -t", *arguments.values("-C --directory")[-1:])


def _unzip(words: Words, stdin: Stream) -> Use:
    # Options count only before the archive's name. After it, `-l` is a member to extract.
    arguments = split(words, "-d -P", in_order=True)
    lists = arguments.has("-l -v -t -p -c -z -Z") and not arguments.has("-T")
    folders = split(words, "-d -P").values("-d")
    return doubt(arguments) or (LOOK if lists else writes_some("without -l", *folders[-1:]))


def _compressor(words: Words, stdin: Stream) -> Use:
    arguments = split(words, "-S -T -o --suffix")
    if flag := arguments.find("-o --rm --files --files0 --train"):
        return attrs.evolve(writes(arguments.values("-o"), flag), kind="unknown")
    if arguments.operands and not arguments.has("-c -l -t --stdout --to-stdout --list --test"):
        # Each file gets a packed or unpacked twin beside it, whose name depends on the program.
        twins = [file + NAME for file in arguments.operands]
        if arguments.has("-k --keep"):
            return writes(twins, "without -c")
        return writes([*arguments.operands, *twins], "without -c")
    return doubt(arguments) or LOOK


TABLE = table(
    {
        "rm, rmdir, unlink": _Changes(how="entry"),
        "shred": _Changes("-n -s"),
        "touch": _Changes("-d -r -t --date --reference"),
        "truncate": _Changes("-s -r --size --reference"),
        "sponge, dos2unix, unix2dos": _Changes(),
        "chown, chgrp": _Changes(first=1),
        "chmod": _chmod,
        "mkdir": _Changes("-m --mode", how="folder"),
        "mktemp": _mktemp,
        "cp, install": _copy,
        "ln": _link,
        "mv": move,
        "dd": _dd,
        "patch": _patch,
        "apply_patch": _apply_patch,
        "tar, bsdtar": _tar,
        "unzip": _unzip,
        "zip": Program(needs="-sf -show-files", only="-q", operands=1, style="go"),
        "gzip, gunzip, bzip2, bunzip2, xz, unxz, zstd, unzstd": _compressor,
        "7z: l, t": Program(),
        "jar: tf, tvf": Program(),
        "ar: t, tv": Program(),
        "rsync": Program(
            valued="--exclude --include",
            needs="-n --dry-run --list-only",
            only="-a -v -r -i -c -h -z -u --delete --archive --verbose --itemize-changes --checksum",
        ),
    }
)
