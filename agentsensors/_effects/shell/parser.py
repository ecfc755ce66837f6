"""The grammar of bash, as far as agents use it: a line becomes a tree of pipes, commands and words."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from typing import Literal, TypeAlias

import attrs

MAX_DEPTH = 32
_BLANKS = r"(?>(?:[ \t]|\\\n)*)(?:#[^\n]*)?"
_BARE = r"[^ \t\n|&;()<>'\"\\$`]+"
_ORDINARY = r"(?s)[^\"'\\$`(){}]+|."
_SINGLE_QUOTED = r"'([^']*)'"
_C_QUOTED = r"(?s)\$'((?>(?:[^'\\]|\\.)*))'"
_BACKQUOTED = r"(?s)`((?>(?:[^`\\]|\\.)*))`"
_VARIABLE = r"(?a)\$(?:([A-Za-z_]\w*|[\d@*#?$!-])|\{(\w+|[@*#?$!-])\})"
# What is left out assigns (`:=`), evaluates text as code (`@P`) or runs a command (`${ ls; }`).
_PARAMETER = r"(?a)#?(?:\w+|[@*])(?:\[[\w@*]+\])?(?=[}#%/^,+?-]|:[^=])"
_LINE = r"(?!\Z)([^\n]*)\n?"
_JOINED_LINE = r"(?s)(?!\Z)((?>(?:[^\n\\]+|\\.?)*))\n?"
_C_ESCAPES = {"n": "\n", "t": "\t", "r": "\r", "\\": "\\", "'": "'", '"': '"'}


class NotUnderstood(Exception):
    """The line is no valid bash, or uses a form that is not followed here. The message names it."""


class Bare(str):
    """Text without quotes, in which wildcards and braces are live. Any other text is a plain `str`."""


@attrs.frozen
class Expansion:
    """Text that the shell works out when the line runs.

    Attributes:
        form: `$name`; `$(script)`; `<(script)`; `$((inner))`; or any other `${inner}`.
    """

    form: Literal["variable", "output", "process", "number", "other"]
    quoted: bool = True
    name: str = ""
    script: "Script" = ()
    inner: "Word" = ()


Word: TypeAlias = tuple[str | Expansion, ...]
Form: TypeAlias = Literal["group", "subshell", "branch", "while", "for", "function"]


@attrs.define
class Redirect:
    """Not frozen, since a here-document's text becomes its `word` only at the end of the line."""

    descriptor: str
    operator: str
    word: Word


@attrs.frozen
class Command:
    assignments: list[tuple[str, Word]]
    words: list[Word]
    redirects: list[Redirect]


@attrs.frozen
class Compound:
    """A compound command. A `"branch"` holds every arm of an `if` or a `case`, one after another.

    Attributes:
        words: What its header expands, such as the list of a `for`.
        name: The variable of a `for`, or the name of a function.
    """

    form: Form
    body: "Script" = ()
    words: Sequence[Word] = ()
    name: str = ""
    redirects: list[Redirect] = attrs.Factory(list)


@attrs.frozen
class Pipe:
    """Commands joined by `|`. It is conditional when it follows `&&` or `||`."""

    stages: list[Command | Compound]
    conditional: bool


Script: TypeAlias = tuple[Pipe, ...]


_END = r"(?=[ \t\n;&|()<>]|\Z)"
_OPENER = rf"(?:if|while|until|for|case|function|\{{|\[\[){_END}|\(\(?"
_CLOSER = re.compile(rf"(?:fi|done|esac|\}}){_END}|\)|;;&?|;&")
_PREFIX = r"(?>(?:(?:!|time(?: -p)?)[ \t]+(?!-))*)"
# Every command counts as run, whichever part of an `if` or a loop it is in, so these only part commands.
_DIVIDER = rf"(?:then|elif|else|do){_END}"
_SEPARATOR = rf"&&|\|\||;(?![;&])|&|(?=\n|{_DIVIDER})"
_PIPE = r"\|(?!\|)&?"
_REDIRECT = r"(?a)(\d*)(<<<|<<-?|<[>&]|>[>&|]|[<>](?!\())|(&)(>>?)"
_ASSIGNMENT = r"(?a)([A-Za-z_]\w*)(\+?)="
_ARITHMETIC = r"[ \t]*\(\("
_LOOP_VARIABLE = r"(?a)[ \t]*([A-Za-z_]\w*)"
_IN = rf"in{_END}"
_NO_PARAMETERS = r"[ \t]*\([ \t]*\)"
_TEST_OPERATOR = r"&&|\|\||[()|]|[<>](?!\()"
_TEST_END = rf"\]\]{_END}"
_PARENTHESIS = r"\)"
_CASE_END = r";;&?|;&"
_BLOCKS: dict[str, tuple[Form, str]] = {
    "(": ("subshell", ")"),
    "{": ("group", "}"),
    "if": ("branch", "fi"),
    "while": ("while", "done"),
    "until": ("while", "done"),
}
_ARGUMENTS: Word = (Expansion("variable", name="@"),)


class Parser:
    """A position in a line. Each method reads one form from there, or raises `NotUnderstood`."""

    def __init__(self, text: str, depth: int = 0) -> None:
        self.text = text
        self.position = 0
        self._depth = depth
        self._awaiting_text: list[Redirect] = []

    def take(self, pattern: str) -> re.Match[str] | None:
        if found := re.compile(pattern).match(self.text, self.position):
            self.position = found.end()
        return found

    def skip(self, literal: str) -> bool:
        if found := self.text.startswith(literal, self.position):
            self.position += len(literal)
        return found

    def expect(self, literal: str) -> None:
        if not self.skip(literal):
            raise self.unexpected()

    def skip_blanks(self) -> None:
        self.take(_BLANKS)

    def skip_lines(self) -> None:
        """Pass blanks, comments, line ends and the here-documents that follow them."""
        self.skip_blanks()
        while self.skip("\n"):
            for redirect in self._awaiting_text:
                redirect.word = self._here_document(redirect)
            self._awaiting_text.clear()
            self.skip_blanks()

    def unexpected(self) -> NotUnderstood:
        rest = self.text[self.position : self.position + 20]
        return NotUnderstood(f"the syntax at {rest!r}" if rest else "an unfinished command")

    @contextmanager
    def nested(self) -> Iterator[None]:
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise NotUnderstood(f"nesting more than {MAX_DEPTH} deep")
        yield
        self._depth -= 1

    def script(self, *closers: str) -> Script:
        with self.nested():
            return tuple(self.pipes(*closers))

    def pipes(self, *closers: str) -> Iterator[Pipe]:
        """As `script`, giving each pipe once the here-documents of its line are read."""
        line: list[Pipe] = []
        conditional = False
        self.skip_lines()
        while self.position < len(self.text) and not self._closer():
            if self.take(_DIVIDER):
                self.skip_lines()
                continue
            pipe, separator = self._pipe(conditional), self.take(_SEPARATOR)
            if separator and separator[0] == "&":
                pipe = Pipe([Compound("subshell", (pipe,))], conditional)
            line.append(pipe)
            conditional = separator is not None and separator[0] in ("&&", "||")
            self.skip_lines()
            if not self._awaiting_text:
                yield from line
                line.clear()
            if not separator:
                break
        yield from line
        if conditional or (self._closer() not in closers if closers else self.position < len(self.text)):
            raise self.unexpected()

    def _closer(self) -> str:
        found = _CLOSER.match(self.text, self.position)
        return found[0] if found else ""

    def _through(self, closer: str) -> Script:
        script = self.script(closer)
        self.skip(closer)
        return script

    def _pipe(self, conditional: bool) -> Pipe:
        self.take(_PREFIX)
        stages = [self._stage()]
        while self.take(_PIPE):
            self.skip_lines()
            stages.append(self._stage())
        return Pipe(stages, conditional)

    def _stage(self) -> Command | Compound:
        opener = self.take(_OPENER)
        if not opener:
            return self._command()
        block = self._block(opener[0])
        while redirect := self._redirect():
            block.redirects.append(redirect)
        return block

    def _command(self) -> Command | Compound:
        command = Command([], [], [])
        while True:
            if redirect := self._redirect():
                command.redirects.append(redirect)
            elif not command.words and (found := self.take(_ASSIGNMENT)):
                is_array = self.skip("(")
                value = tuple(chain(*self._words_until(_PARENTHESIS))) if is_array else self.rest_of_word()
                if is_array or found[2]:
                    value = (Expansion("other", inner=value),)
                command.assignments.append((found[1], value))
            elif word := self.word():
                command.words.append(word)
            elif len(command.words) == 1 and self.take(_NO_PARAMETERS):
                return self._function(command.words[0])
            elif command.assignments or command.words or command.redirects:
                return command
            else:
                raise self.unexpected()

    def _needed_word(self) -> Word:
        if word := self.word():
            return word
        raise self.unexpected()

    def _words_until(self, end: str) -> list[Word]:
        """The words of a test, of an array or of a case's patterns, without the operators among them."""
        words = []
        self.skip_blanks()
        while not self.take(end):
            if not self.take(_TEST_OPERATOR):
                words.append(self._needed_word())
            self.skip_blanks()
        return words

    def _redirect(self) -> Redirect | None:
        self.skip_blanks()
        found = self.take(_REDIRECT)
        if not found:
            return None
        redirect = Redirect(found[1] or found[3] or "", found[2] or found[4], self._needed_word())
        if redirect.operator in ("<<", "<<-"):
            self._awaiting_text.append(redirect)
        return redirect

    def _block(self, opener: str) -> Compound:
        match opener:
            case "((":
                return Compound("group", words=[(self.arithmetic(),)])
            case "[[":
                return Compound("group", words=self._words_until(_TEST_END))
            case "for":
                return self._for()
            case "case":
                return self._case()
            case "function":
                name = self.word()
                self.take(_NO_PARAMETERS)
                return self._function(name)
        form, closer = _BLOCKS[opener]
        return Compound(form, self._through(closer))

    def _function(self, name: Word) -> Compound:
        self.skip_lines()
        match name:
            case [Bare() as text]:
                with self.nested():
                    return Compound("function", (Pipe([self._stage()], conditional=True),), name=text)
        raise self.unexpected()

    def _for(self) -> Compound:
        name, words = "", [_ARGUMENTS]
        if self.take(_ARITHMETIC):
            words = [(self.arithmetic(),)]
        elif found := self.take(_LOOP_VARIABLE):
            name = found[1]
            self.skip_lines()
            if self.take(_IN):
                words = list(iter(self.word, ()))
        else:
            raise self.unexpected()
        self.skip_blanks()
        self.skip(";")
        return Compound("for" if name else "while", self._through("done"), words, name)

    def _case(self) -> Compound:
        words = [self.word()]
        body: list[Pipe] = []
        self.skip_lines()
        self.expect("in")
        self.skip_lines()
        while self._closer() != "esac":
            words += self._words_until(_PARENTHESIS)
            body += self.script(";;", ";&", ";;&", "esac")
            self.take(_CASE_END)
            self.skip_lines()
        self.skip("esac")
        return Compound("branch", tuple(body), words)

    def word(self) -> Word:
        """The next word, which is empty at an operator or at the end."""
        self.skip_blanks()
        return self.rest_of_word()

    def rest_of_word(self) -> Word:
        parts: list[str | Expansion] = []
        while True:
            if found := self.take(_BARE):
                parts.append(Bare(found[0]))
            elif found := self.take(_SINGLE_QUOTED):
                parts.append(found[1])
            elif found := self.take(_C_QUOTED):
                parts.append(_c_string(found[1]))
            elif self.skip('"') or self.skip('$"'):
                parts += self._enclosed('"')
            elif self.skip("<(") or self.skip(">("):
                parts.append(self._substitution("process", quoted=True))
            elif self.skip("\\"):
                parts += self._escaped()
            elif self._peek() in ("$", "`"):
                parts.append(self._expansion(quoted=False))
            else:
                return tuple(parts)

    def arithmetic(self) -> Expansion:
        """What follows `((`."""
        inner = self._enclosed(")")
        self.expect(")")
        return Expansion("number", inner=inner)

    def _peek(self) -> str:
        return self.text[self.position : self.position + 1]

    def _enclosed(self, closer: str) -> Word:
        """Text in which only expansions are special, up to `closer`. An empty closer is the end."""
        parts: list[str | Expansion] = [""]
        with self.nested():
            while (character := self._peek()) != closer:
                if character in ("$", "`"):
                    parts.append(self._expansion(quoted=True))
                elif self.skip("\\"):
                    parts += self._escaped(only=f"$`\\{closer}")
                elif closer in (")", "}") and character == "'":
                    # Whether it quotes here depends on the operator and on the shell.
                    raise NotUnderstood("a single quote inside an expansion")
                elif closer in (")", "}") and self.skip('"'):
                    parts += self._enclosed('"')
                elif closer == ")" and self.skip("("):
                    parts += self._enclosed(")")
                elif closer == "}" and character == "(" and self.text[self.position - 1] in "<>":
                    raise self.unexpected()
                elif found := self.take(_ORDINARY):
                    parts.append(found[0])
                else:
                    raise NotUnderstood(f"a missing {closer}")
        self.skip(closer)
        return tuple(parts)

    def _escaped(self, only: str = "") -> Word:
        if self.skip("\n"):
            return ()
        character = self._peek()
        if not character or (only and character not in only):
            return ("\\",)
        self.position += 1
        return (character,)

    def _expansion(self, *, quoted: bool) -> str | Expansion:
        if found := self.take(_VARIABLE):
            return Expansion("variable", quoted, found[1] or found[2])
        if found := self.take(_BACKQUOTED):
            if '\\"' in found[1]:
                raise NotUnderstood("an escaped quote between backquotes")
            inner = Parser(re.sub(r"\\([$`\\])", r"\1", found[1]), self._depth + 1)
            return Expansion("output", quoted, script=inner.script())
        if self.skip("$(("):
            return self.arithmetic()
        if self.skip("$("):
            return self._substitution("output", quoted=quoted)
        if self.skip("${"):
            if self.take(_PARAMETER):
                return Expansion("other", quoted, inner=self._enclosed("}"))
        elif not self.text.startswith(("$[", "$\\\n"), self.position) and self.skip("$"):
            return "$"
        raise self.unexpected()

    def _substitution(self, form: Literal["output", "process"], *, quoted: bool) -> Expansion:
        outer, self._awaiting_text = self._awaiting_text, []
        script = self.script(")")
        if self._awaiting_text or not self.skip(")"):
            raise self.unexpected()
        self._awaiting_text = outer
        return Expansion(form, quoted, script=script)

    def _here_document(self, redirect: Redirect) -> Word:
        texts = [part for part in redirect.word if isinstance(part, str)]
        if len(texts) < len(redirect.word):
            raise NotUnderstood("an expansion in a here-document's delimiter")
        delimiter, is_literal = "".join(texts), any(type(part) is str for part in texts)
        lines: list[str] = []
        while found := self.take(_LINE if is_literal else _JOINED_LINE):
            line = found[1].replace("\\\n", "")
            if redirect.operator == "<<-":
                line = line.lstrip("\t")
            if line == delimiter:
                break
            lines.append(f"{line}\n")
        text = "".join(lines)
        if is_literal:
            return (text,)
        return Parser(text, self._depth)._enclosed("")


def _c_string(body: str) -> str | Expansion:
    try:
        return re.sub(r"(?s)\\(.)", lambda found: _C_ESCAPES[found[1]], body)
    except KeyError:  # a numeric escape can spell anything
        return Expansion("other")
