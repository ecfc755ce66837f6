"""Programs whose job is to change files: what they write, and the forms in which they only list."""

import attrs

from agentsensors._effects.patches import patch_paths
from agentsensors._effects.shell.arguments import split
from agentsensors._effects.shell.paths import Target
from agentsensors._effects.shell.rules import LOOK, Program, Stream, Use, doubt, is_device, table, writes
from agentsensors._effects.shell.words import Words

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

    def __call__(self, words: Words, stdin: Stream) -> Use:
        return writes(split(words, self.valued).operands[self.first :])


def _chmod(words: Words, stdin: Stream) -> Use:
    arguments = split(words)
    has_mode = not arguments.has("-r -w -x --reference")  # `chmod -x FILE` has its mode among the options
    return writes(arguments.operands[has_mode:])


def _mkdir(words: Words, stdin: Stream) -> Use:
    return Use("write", targets=tuple(Target(path, is_folder=True) for path in split(words, "-m").operands))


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
    return Use("write", targets=() if is_device(destination) else (Target(destination, tuple(sources)),))


def _link(words: Words, stdin: Stream) -> Use:
    return writes([_ends(words)[1]])


def move(words: Words, stdin: Stream) -> Use:
    return Use("write", targets=writes(_ends(words)[0]).targets + _copy(words, stdin).targets)


def _dd(words: Words, stdin: Stream) -> Use:
    use = writes((word.removeprefix("of=") for word in words if word.startswith("of=")), "of=")
    reads = ("if", "of", "bs", "ibs", "obs", "count", "skip", "status", "conv", "iflag")
    return LOOK if not use.targets and all(word.partition("=")[0] in reads for word in words) else use


def patching(stdin: Stream, culprit: str = "") -> Use:
    """A program that applies the patch on its input."""
    return writes(patch_paths(stdin.text or ""), culprit)


def _apply_patch(words: Words, stdin: Stream) -> Use:
    return patching(Stream(text=words[0]) if words else stdin)


def _patch(words: Words, stdin: Stream) -> Use:
    valued = "-p -i -d -F -B -D -V -Y -z -g --input --directory --strip"
    use = Program(valued=valued, outputs="-o -r --output --reject-file", needs="--dry-run")(words, stdin)
    if use.kind != "write" or use.targets:
        return use
    arguments = split(words, valued)
    use = writes(arguments.operands[:1]) if arguments.operands else patching(stdin)
    return attrs.evolve(use, folder="".join(arguments.values("-d --directory")[-1:]))


def _tar(words: Words, stdin: Stream) -> Use:
    if words and words[0].isalpha():  # the old style, in which `tar tfv a.tar` is `tar -t -f a.tar -v`
        rest = list(words[1:])
        flags = [f"-{letter}" for letter in words[0]]
        pairs = [[flag, rest.pop(0)] if rest and flag in _TAR_VALUED.split() else [flag] for flag in flags]
        words = [word for pair in pairs for word in pair] + rest
    arguments = split(words, _TAR_VALUED)
    archive = writes(path for path in arguments.values("-f --file") if path != "-")
    if archive.targets and arguments.has("-c -r -u --create --append --update --delete"):
        return archive
    if flag := arguments.other_than(f"{_TAR_SAFE} {_TAR_VALUED}"):
        return doubt(arguments) or Use("unknown", flag)
    lists = arguments.has("-c -t -d -O --list --diff --compare --to-stdout")
    return LOOK if lists else writes(culprit="without -t")


def _unzip(words: Words, stdin: Stream) -> Use:
    # Options count only before the archive's name. After it, `-l` is a member to extract.
    arguments = split(words, "-d -P", in_order=True)
    lists = arguments.has("-l -v -t -p -c -z -Z") and not arguments.has("-T")
    return doubt(arguments) or (LOOK if lists else writes(culprit="without -l"))


def _compressor(words: Words, stdin: Stream) -> Use:
    arguments = split(words, "-S -T -o --suffix")
    if flag := arguments.find("-o --rm --files --files0 --train"):
        return writes(arguments.values("-o"), flag)
    if arguments.operands and not arguments.has("-c -l -t --stdout --to-stdout --list --test"):
        return writes([] if arguments.has("-k --keep") else arguments.operands, "without -c")
    return doubt(arguments) or LOOK


TABLE = table(
    {
        "rm, rmdir, unlink, shred": _Changes("-n -s"),
        "touch": _Changes("-d -r -t --date --reference"),
        "truncate": _Changes("-s -r --size --reference"),
        "sponge, dos2unix, unix2dos": _Changes(),
        "chown, chgrp": _Changes(first=1),
        "chmod": _chmod,
        "mkdir": _mkdir,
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
