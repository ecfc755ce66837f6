"""Programs that show files, reshape text or describe the machine, and those whose job is to change files."""

import re

from agentsensors._effects.shell.rules import (
    DEVICES,
    LISTS,
    LOOK,
    SILENT,
    UNKNOWN,
    Arguments,
    Program,
    Rule,
    Stream,
    Use,
    parsed,
    shows,
    spelled_out,
    split,
    table,
    unknown,
    writes,
    writes_some,
)
from agentsensors._effects.shell.words import ANYTHING, NAME, TEMPORARY, Words, is_literal, is_plain
from agentsensors._effects.targets import How, WriteTarget, copy_of, patch_paths

# A dot-command that lists, or any number of `select` statements and pragmas that describe a table.
_SQL_QUERY = (
    r"(?i)\.(?:tables|schema|indexes|indices|databases|dump|headers|mode)(?: [\w%]+)*"
    r"|\s*(?>(?:(?:select\b[^;]*|pragma\s+(?:table|index|foreign_key)_(?:x?info|list)\s*\([^;]*)(?:;\s*|\Z))+)"
)
_COPY_VALUED = "-t -S -m -o -g --target-directory --suffix --mode --owner --group"
_DD_READS = re.compile(r"(?:if|of|[io]?bs|count|skip|status|conv|iflag)=")
_TAR_VALUED = "-f -C -T -X -b -H --file --directory --exclude"
_TAR_SAFE = (
    "-c -t -d -x -O -v -z -j -J -a -Z --list --diff --compare --extract --to-stdout --verbose --gzip "
    "--bzip2 --xz --zstd --wildcards --strip-components --numeric-owner --full-time"
)


def _silent(words: Words, stdin: Stream) -> Use:
    return SILENT


def _cat(words: Words, stdin: Stream) -> Use:
    return shows(split(words).operands, stdin) if words else Use("look", output=stdin)


def _head_or_tail(words: Words, stdin: Stream) -> Use:
    arguments = split(words, "-n -c -s --lines --bytes")
    if "0" in arguments.values("-n -c --lines --bytes") or "-0" in words:
        return LOOK
    return shows([word for word in arguments.operands if not word.startswith("+")], stdin)


def _echo(words: Words, stdin: Stream) -> Use:
    text = " ".join(words)
    if "\\" in text or text.startswith(("-", ANYTHING)):  # shells differ on these
        return LOOK
    return Use("look", output=spelled_out(f"{text}\n"))


def _printf(words: Words, stdin: Stream) -> Use:
    if words and words[0].startswith(("-v", ANYTHING)):
        return unknown(words[0])
    is_list = bool(words) and words[0] in (r"%s\n", r"%s\0") and all(map(is_plain, words[1:]))
    return LISTS if is_list else LOOK


def _cut(words: Words, stdin: Stream) -> Use:
    """What `grep -n` puts before the first colon is a file's name or a line's number."""
    return LISTS if "".join(words) in ("-d:-f1", "-f1-d:") else LOOK


def _tee(words: Words, stdin: Stream) -> Use:
    use = writes(split(words).operands)
    return use if use.targets else Use("look", output=stdin)


@parsed("-d -f -r --date --file --reference", attached="-I")
def _date(arguments: Arguments) -> Use:
    if arguments.find("-s --set") or not all(word.startswith("+") for word in arguments.operands):
        return unknown("with a time to set")
    return LOOK


def _set(words: Words, stdin: Stream) -> Use:
    arguments = split([re.sub(r"^\+", "-", word) for word in words], "-o")
    if arguments.operands or arguments.other_than("-e -u -x -v -o -E") or "keyword" in arguments.values("-o"):
        return unknown(*words)
    return SILENT if words else LOOK


@parsed("-o -p -I --output-format --input-format --indent")
def _yq(arguments: Arguments) -> Use:
    if not arguments.find("-i --inplace --in-place"):
        return UNKNOWN if arguments.find("-s --split-exp --split-exp-file") else LOOK
    operands = [word for word in arguments.operands if word not in ("e", "eval", "ea", "eval-all")]
    return writes(operands[1:] or operands, "-i")  # the first is the expression, unless it stands alone


@parsed(
    "-separator",
    only="-readonly -header -noheader -column -csv -json -line -list -table -box -markdown -batch",
    clusters=False,
)
def _sqlite(arguments: Arguments) -> Use:
    if not arguments.has("-readonly"):  # even a query creates a database that is missing
        return unknown("without -readonly")
    for query in arguments.operands[1:] or [arguments.stdin.text or ANYTHING]:
        calls_out = re.search(r"(?i)writefile|load_extension|edit\W*\(|\n\s*\.", query)
        if calls_out or not is_literal(query) or not re.fullmatch(_SQL_QUERY, query.strip()):
            return unknown("with this statement")
    return LOOK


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
    return writes([path])._replace(output=Stream(is_names=True, text=path))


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
        return writes(arguments.operands[:1])._replace(folder=folder)
    if folder and arguments.stdin.text is None:  # the patch is in one folder, and its paths start in another
        return writes_some(folder=folder)
    return patching(arguments.values("-i --input"), arguments.stdin)._replace(folder=folder)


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
        return writes(arguments.values("-o"), flag).doubted()
    if not arguments.operands or arguments.has("-c -l -t --stdout --to-stdout --list --test"):
        return LOOK
    # Each file gets a packed or unpacked twin beside it, whose name depends on the program.
    replaced = [] if arguments.has("-k --keep") else arguments.operands
    return writes([*replaced, *(file + NAME for file in arguments.operands)], "without -c")


TABLE = table(
    {
        "cat": _cat,
        "head, tail": _head_or_tail,
        "nl": Program("files", valued="-b -d -f -h -i -l -n -s -v -w"),
        "tac, more, pr": Program("files"),
        "fold, expand, unexpand": Program("files", valued="-w -t"),
        "less": Program("files", only="-N -S -R -F -X -r -n"),
        "bat, batcat": Program(
            "files",
            valued="-r -l -H --line-range --language --style --color --paging --theme --highlight-line",
            only="-n -p -P -A --number --plain --no-pager --show-all",
        ),
        "echo": _echo,
        "printf": _printf,
        "cut": _cut,
        "tee": _tee,
        "date": _date,
        "set": _set,
        "xxd": Program(valued="-c -cols -g -groupsize -l -len -n -name -o -s -seek", operands=1, style="go"),
        "sqlite3": _sqlite,
        "pwd, basename, dirname, realpath, readlink, which, whoami, nproc, seq, wc, expr, ls, dir": Program(
            "names"
        ),
        "true, false, test, [, sleep, wait, exit, return, break, continue": _silent,
        "tr, rev, paste, join, comm, column, fmt, colrm, tsort, numfmt, factor, bc, cal, look, "
        "diff, cmp, diff3, colordiff, diffstat, od, hexdump, hd, strings, base32, jq, gojq, "
        "md5sum, md5, sha1sum, sha256sum, sha384sum, sha512sum, shasum, b2sum, cksum, sum, "
        "stat, du, df, vdir, eza, exa, lsd, lsattr, getfacl, namei, findmnt, mountpoint, whereis, "
        "type, uname, arch, id, groups, who, w, uptime, tty, locale, getconf, getent, printenv, "
        "ps, pgrep, pidof, pstree, lsof, free, vmstat, lscpu, lsblk, lsb_release, sw_vers, jobs, "
        "netstat, nm, objdump, readelf, size, ldd, c++filt, clear, help, shopt, tokei, envsubst, "
        "yes, tput, getopt, sha224sum, pwdx, 7z l, 7z t, jar tf, jar tvf, ar t, ar tv": Program(),
        "zcat, gzcat, bzcat, xzcat, zstdcat, lzcat, zipinfo, zdiff, zcmp": Program(unsafe="-o --rm"),
        "top": Program(needs="-b -l"),
        "alias, umask, history, dirs": Program(only="-p", operands=0),
        "compgen": Program(only="-a -b -c -d -e -f -k -v -A"),
        "kill": Program(needs="-0 -l", only="-L"),
        "hash": Program(only="-r -l -t"),
        "ulimit": Program(operands=0),
        "openssl: version, dgst, md5, sha1, sha256": Program(outputs="-out -writerand", style="go"),
        "hostname": Program(only="-f -s -i -I -d", operands=0),
        "ss": Program(unsafe="-K -D --kill --diag"),
        "man": Program(only="-k -f -w"),
        "sort": Program("lines", valued="-k -t -S -T", outputs="-o --output", unsafe="--compress-program"),
        "uniq": Program("lines", valued="-f -s -w --skip-fields --skip-chars --check-chars", operands=1),
        "shuf": Program("lines", valued="-n -i", outputs="-o --output"),
        "sdiff, iconv, base64": Program(outputs="-o --output"),
        "tree": Program(outputs="-o", unsafe="-R"),
        "file": Program(valued="-m -f -F -e -P", unsafe="-C --compile"),
        "yq, xq, tomlq": _yq,
        "xmllint": Program(style="go", outputs="-output -o", unsafe="-shell"),
        "cloc": Program(
            only="--by-file --quiet --json --csv --md --vcs --exclude-dir --exclude-ext --include-lang"
        ),
        "curl": Program(
            valued="-H -m -A --header --max-time --connect-timeout --user-agent",
            outputs="-o --output",
            only="-s -S -L -I -i -f -v -k --silent --show-error --location --head --include --fail",
        ),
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
        "rsync": Program(
            valued="--exclude --include",
            needs="-n --dry-run --list-only",
            only="-a -v -r -i -c -h -z -u --delete --archive --verbose --itemize-changes --checksum",
        ),
    }
) | {":": _silent}
