"""Programs that show files, reshape text or describe the machine."""

import re

from agentsensors._effects.shell.rules import (
    LISTS,
    LOOK,
    SILENT,
    UNKNOWN,
    Arguments,
    Program,
    Stream,
    Use,
    parsed,
    shows,
    spelled_out,
    split,
    table,
    unknown,
    writes,
)
from agentsensors._effects.shell.words import ANYTHING, Words, is_literal, is_plain

# A dot-command that lists, or any number of `select` statements and pragmas that describe a table.
_SQL_QUERY = re.compile(
    r"\.(?:tables|schema|indexes|indices|databases|dump|headers|mode)(?: [\w%]+)*"
    r"|\s*(?>(?:(?:select\b[^;]*|pragma\s+(?:table|index|foreign_key)_(?:x?info|list)\s*\([^;]*)(?:;\s*|\Z))+)",
    re.IGNORECASE,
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
    options = "".join(words)
    is_key = stdin.is_keyed and re.fullmatch(r"-d -f1|-f1-d |-c1?-[1-7]", options)
    # What `grep -n` puts before the first colon is a file's name or a line's number.
    return LISTS if is_key or options in ("-d:-f1", "-f1-d:") else LOOK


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


@parsed("-separator", clusters=False)
def _sqlite(arguments: Arguments) -> Use:
    safe = (
        "-readonly -header -noheader -column -csv -json -line -list -table -box -markdown -batch -separator"
    )
    if flag := arguments.other_than(safe):
        return unknown(flag)
    if not arguments.has("-readonly"):  # even a query creates a database that is missing
        return unknown("without -readonly")
    for query in arguments.operands[1:] or [arguments.stdin.text or ANYTHING]:
        calls_out = re.search(r"writefile|load_extension|edit\W*\(|\n\s*\.", query, re.IGNORECASE)
        if calls_out or not is_literal(query) or not _SQL_QUERY.fullmatch(query.strip()):
            return unknown("with this statement")
    return LOOK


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
        "netstat, nm, objdump, readelf, size, ldd, c++filt, clear, help, shopt, tokei, envsubst": Program(),
        "zcat, gzcat, bzcat, xzcat, zstdcat, lzcat, zipinfo, zdiff, zcmp": Program(unsafe="-o --rm"),
        "yes, tput, getopt, sha224sum, pwdx": Program(),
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
    }
) | {":": _silent}
