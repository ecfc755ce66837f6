"""The texts that the token estimate is fitted on: two source releases, real pytest runs and seeded data."""

import base64
import difflib
import json
import random
import re
import string
import subprocess
import sys
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks.support import release

Sample = tuple[str, str]
"""A kind of text, and one text of that kind."""

# Languages that share a script also share weights, so each gets samples roughly by how much it is met.
_SAMPLES_BY_LANGUAGE = {
    **dict.fromkeys(["el", "he", "it", "nl", "pl", "th", "tr", "uk", "vi", "zh_Hant"], 30),
    **dict.fromkeys(["ar", "de", "es", "fr", "hi", "ja", "ko", "pt_BR"], 70),
    **dict.fromkeys(["ru", "zh_Hans"], 160),
}
_PYTEST_FLAGS = ("-q --tb=short", "-vv --tb=long -l", "-v --tb=line -rA", "--tb=native", "--tb=no", "")
_SIGNS = "✅❌🚀🐛🎉🔥📦👍✨💡🧪📝🔒⭐⚠\u2139⏱✓✔✗✖●○•→←↑⇒▶▸\u00d7±°§€…—“”│├└─━█░▏"
_CHECKS = (
    "assert {data!r} == {other!r}",
    "assert {text!r} == {word!r}",
    "assert len({word!r}) * {number} == 0",
    "raise ValueError({text!r})",
    "json.loads({text!r})",
    "print({text!r}); {data!r}[{word!r}]",
    *["pass"] * 6,
)


def corpus(folder: Path) -> list[Sample]:
    """Build the samples, unpacking what they come from under `folder`."""
    chance = random.Random(0)
    django = release("django", "5.2", folder / "django")
    pygments = release("pygments", "2.19.1", folder / "pygments")
    prose = _paragraphs(_read(django, "docs/**/*.txt"))
    python = _read(django, "django/**/*.py") + _read(django, "tests/**/test*.py")
    maker = _Maker(chance, re.findall(r"\b[a-z]{3,}\b", prose))
    sources = {
        "python": (python, 900),
        "prose": (prose, 700),
        "upper case": (prose.upper(), 80),
        "markup": (_read(django, "docs/**/*.txt") + _read(django, "django/**/*.html"), 300),
        "web": (_read(django, "django/**/*.js") + _read(django, "django/**/*.css"), 250),
        "paths": ("\n".join(str(path.relative_to(django)) for path in sorted(django.rglob("*.py"))), 100),
        "diff": (maker.diff(python[:400_000]), 100),
        "grep": (_grep(django), 150),
        "numbered": ("".join(f"{n % 900:6}\t{line}\n" for n, line in enumerate(python.split("\n"))), 80),
        "pytest": (_pytest_logs(folder, maker, "no"), 500),
        "coloured pytest": (_pytest_logs(folder, maker, "yes"), 400),
    }
    for language, text in _translations(django):
        if language in _SAMPLES_BY_LANGUAGE:
            sources[f"prose {language}"] = (text, _SAMPLES_BY_LANGUAGE[language])
            sources[f"escaped prose:{language}"] = (json.dumps(text), 4)
        else:
            sources[f"other prose:{language}"] = (text, 5)
    samples = [(kind, _slice(chance, text)) for kind, (text, count) in sources.items() for _ in range(count)]
    examples = sorted(pygments.glob("tests/examplefiles/*/*"))
    for path in (path for path in examples if path.is_file() and path.suffix != ".output"):
        samples += [("other code", _slice(chance, path.read_text("utf-8", "replace"))) for _ in range(2)]
    for kind, (make, count) in maker.kinds().items():
        samples += [(kind, _slice(chance, make())) for _ in range(count)]
    return [(kind.partition(":")[0], text) for kind, text in samples if text]


def _read(root: Path, pattern: str) -> str:
    return "".join(
        path.read_text("utf-8", "replace") for path in sorted(root.glob(pattern)) if path.is_file()
    )


def _slice(chance: random.Random, text: str) -> str:
    length = chance.choice((120, 400, 1000, 2000, 4000))
    start = chance.randrange(max(len(text) - length, 1))
    return text[start : start + length]


def _paragraphs(markup: str) -> str:
    blocks = (block.replace("\n", " ") for block in markup.split("\n\n"))
    return "\n\n".join(block for block in blocks if re.fullmatch(r"[A-Z][\w ,.'()-]{80,}", block))


def _grep(root: Path) -> str:
    return "".join(
        f"{path.relative_to(root)}:{number}:{line}\n"
        for path in sorted(root.glob("django/**/*.py"))
        for number, line in enumerate(path.read_text("utf-8").split("\n"), 1)
        if "def " in line or "raise " in line
    )


def _translations(django: Path) -> Iterator[tuple[str, str]]:
    """Each language's translated sentences, leaving out labels and those with placeholders."""
    for folder in sorted(django.glob("django/conf/locale/*/")):
        catalogue = _read(django, f"django/**/locale/{folder.name}/LC_MESSAGES/*.po").replace('"\n"', "")
        messages = re.findall(r'^msgstr "([^%<{\\\n]{8,}[.。।?!\u0e00-\u0e7f])"$', catalogue, re.MULTILINE)
        if len(text := " ".join(messages)) > 1500:
            yield folder.name, text


def _pytest_logs(folder: Path, maker: "_Maker", colour: str) -> str:
    logs = []
    for number, flags in enumerate(_PYTEST_FLAGS):
        tests = folder / f"run-{colour}-{number}" / "tests"
        tests.mkdir(parents=True, exist_ok=True)
        for _ in range(4):
            (tests / f"test_{maker.word()}.py").write_text(maker.test_module(), "utf-8")
        command = [sys.executable, "-m", "pytest", f"--color={colour}", *flags.split()]
        logs.append(subprocess.run(command, cwd=tests.parent, capture_output=True, text=True).stdout)
    return "".join(logs)


class _Maker:
    """Makes the kinds of tool output that no source release holds."""

    def __init__(self, chance: random.Random, words: list[str]) -> None:
        self._chance = chance
        self._words = words + sorted(set(words)) * 4

    def kinds(self) -> dict[str, tuple[Callable[[], str], int]]:
        chance, noise = self._chance, self._chance.randbytes
        return {
            "json": (self._json, 500),
            "application log": (self._log, 300),
            "table": (self._table, 250),
            "signs": (self._signs, 200),
            "boxes": (self._boxes, 150),
            "progress": (self._progress, 100),
            "base64": (
                lambda: chance.choice((base64.b64encode, base64.encodebytes))(noise(3000)).decode(),
                100,
            ),
            "hex": (lambda: noise(2000).hex(chance.choice(" \n"), chance.choice((1, 2, 16, 20, 32))), 100),
            "uuid": (lambda: "\n".join(str(uuid.UUID(bytes=noise(16))) for _ in range(99)), 40),
            "binary": (lambda: noise(3000).decode(chance.choice(("utf-8", "latin-1")), "replace"), 40),
            "random ascii": (self._random_ascii, 250),
            "random unicode": (self._random_unicode, 600),
            "padding": (self._padding, 80),
            "repeats": (self._repeats, 90),
        }

    def word(self) -> str:
        return self._chance.choice(self._words)

    def diff(self, source: str) -> str:
        old = source.splitlines(keepends=True)
        new = [line.replace("self", self.word()) if self._chance.random() < 0.2 else line for line in old]
        return "".join(difflib.unified_diff(old, new))

    def test_module(self) -> str:
        module = "import json\n"
        for _ in range(25):
            data, other = self._record(1), self._record(0)
            check = self._chance.choice(_CHECKS).format(
                data=data, other=other, text=self._phrase(), word=self.word(), number=self._number()
            )
            module += f"\n\ndef test_{self._phrase('_')}():\n    {check}\n"
        return module

    def _phrase(self, separator: str = " ") -> str:
        return separator.join(self._chance.choices(self._words, k=self._chance.randint(2, 6)))

    def _number(self) -> float:
        chance = self._chance
        number: float = chance.random() * 10 ** chance.randint(1, 6)
        return round(number, chance.choice((None, None, 2, 4)))

    def _moment(self, separator: str) -> str:
        parts = [self._chance.randint(1, top) for top in (30, 12, 28, 23, 59, 59)]
        return "20{:02}-{:02}-{:02}_{:02}:{:02}:{:02}".format(*parts).replace("_", separator)

    def _record(self, depth: int) -> dict[str, object]:
        makers: list[Callable[[], object]] = [self.word, self._phrase, self._number, self._number]
        makers += [lambda: self._moment("T") + "Z", lambda: self._chance.choice((True, False, None))]
        makers += [lambda: self._chance.randbytes(6).hex(), lambda: [self.word(), self.word()]]
        makers += [lambda: self._record(depth - 1)] * (2 if depth else 0)
        keys = (self.word() + self._chance.choice(("", "", "_id", self.word().title())) for _ in range(4))
        return {key: self._chance.choice(makers)() for key in keys}

    def _json(self) -> str:
        layouts = ((None, (",", ":")), (None, None), (2, None), (2, None), (4, None))
        indent, separators = self._chance.choice(layouts)
        return json.dumps([self._record(2) for _ in range(12)], indent=indent, separators=separators)

    def _log(self) -> str:
        layouts = (
            "{time},{small} {level} {word}.{other} {text}",
            "[{time}] {level:<7} {text} {word}={number} id={hex}",
            '10.{small}.0.7 - - [{time}] "GET /{word}/{other}?id={small} HTTP/1.1" 200 {number}',
            "    at {word} (/srv/{other}/lib/{word}.js:{small}:17)",
            "src/{word}.c:{small}:9: warning: {text} [-W{other}]",
            "-rw-r--r-- 1 root root {number:>8} {time} {word}_{other}.py",
            "test {word}::{other} ... ok",
            "\x1b[32m{level}\x1b[0m \x1b[2m{time}\x1b[22m {text}",
        )
        layout = self._chance.choice(layouts)
        return "\n".join(
            layout.format(
                time=self._moment(" "),
                level=self._chance.choice(("INFO", "DEBUG", "WARNING", "ERROR")),
                small=self._chance.randrange(1000),
                hex=self._chance.randbytes(4).hex(),
                number=self._number(),
                text=self._phrase(),
                word=self.word(),
                other=self.word(),
            )
            for _ in range(60)
        )

    def _table(self) -> str:
        chance = self._chance
        separator, width = chance.choice(((",", 0), (",", 0), ("\t", 0), (", ", 0), (" | ", 10), (" ", 12)))
        top, places = 10 ** chance.randint(1, 9), chance.choice((None, None, 2, 6))
        cells = [lambda: round(chance.random() * top, places), self._number, self.word]
        columns = chance.choices(cells[: chance.randint(1, 3)], k=chance.randint(3, 9))
        return "\n".join(separator.join(f"{cell():>{width}}" for cell in columns) for _ in range(150))

    def _signs(self) -> str:
        signs = self._chance.sample(_SIGNS, 6)
        layout = self._chance.choice(("{} {text}\n", "{} {word} {} {text}\n", "{word} {} {text} {}\n"))
        lines = (self._chance.choices(signs, k=2) for _ in range(100))
        return "".join(layout.format(*line, word=self.word(), text=self._phrase()) for line in lines)

    def _boxes(self) -> str:
        chance = self._chance
        if chance.random() < 0.4:
            branches = ("│   " * chance.randrange(4) + chance.choice(("├── ", "└── ")) for _ in range(150))
            return "".join(f"{branch}{self.word()}.py\n" for branch in branches)
        rule, wall, *corners = list(chance.choice(("─│├┼┤", "─│┌┬┐", "─│╰┴╯", "━┃┏┳┓", "═║╠╬╣", "-|+++")))
        width, every = chance.randint(6, 24), chance.choice((1, 3, 20))
        border = corners[0] + corners[1].join([rule * (width + 2)] * 2) + corners[2] + "\n"
        rows = (f"{wall} {self.word():<{width}} {wall} {self._number():>{width}} {wall}\n" for _ in range(90))
        return "".join(row if number % every else border + row for number, row in enumerate(rows))

    def _progress(self) -> str:
        chance = self._chance
        if chance.random() < 0.4:
            rows = (
                "".join(chance.choices(".FsE", (chance.choice((9, 99)), 3, 1, 1), k=72)) for _ in range(50)
            )
            return "".join(f"{row} [{2 * done:3}%]\n" for done, row in enumerate(rows))
        bar, width = chance.choice("█━#="), chance.randint(10, 50)
        return "".join(
            f"{done:3}% |{bar * (done * width // 100):<{width}}| {self._number()} kB 00:{done % 60:02}\n"
            for done in range(100)
        )

    def _random_ascii(self) -> str:
        letters = (string.ascii_lowercase, string.ascii_uppercase, string.ascii_letters, "ACGT")
        alphabet = self._chance.choice((*letters, string.digits, string.punctuation, string.printable))
        return "".join(self._chance.choices(alphabet + self._chance.choice(("", " ", "\n")), k=4000))

    def _random_unicode(self) -> str:
        """Characters of the blocks that the translations leave out, so that none goes unpriced."""
        blocks = [*range(0x11, 0x1E), *range(0x21, 0x30), *range(0x31, 0xAC), *range(0xE0, 0xFF)]
        first = 256 * self._chance.choice([*blocks, *[0x1F3, 0x1F4, 0x1F5, 0x1F6, 0x1F9, 0x1D4, 0x200] * 2])
        return "".join(chr(first + self._chance.randrange(256)) for _ in range(300))

    def _padding(self) -> str:
        filler = self._chance.choice("    \n\t-=.*_#")
        return "".join(self.word() + filler * self._chance.randint(4, 120) for _ in range(80))

    def _repeats(self) -> str:
        unit = self._chance.choice((*string.printable, *"\0\0\0", self.word(), self.word()))
        return (unit + self._chance.choice(("", "", " ", "\n", ","))) * 300
