"""The grammar of bash, as far as agents use it."""

import re
from collections.abc import Iterator
from itertools import chain

from agentsensors._effects.shell.scanner import (
    Block,
    Command,
    Expansion,
    Form,
    Pipe,
    Redirect,
    Scanner,
    Script,
    Text,
    Word,
)

_END = r"(?=[ \t\n;&|()<>]|\Z)"
_OPENER = re.compile(rf"(?:if|while|until|for|case|function|\{{|\[\[){_END}|\(\(?")
_CLOSER = re.compile(rf"(?:fi|done|esac|\}}){_END}|\)|;;&?|;&")
_PREFIX = re.compile(r"(?>(?:(?:!|time(?: -p)?)[ \t]+(?!-))*)")
# Every command counts as run, whichever part of an `if` or a loop it is in, so these only part commands.
_DIVIDER = re.compile(rf"(?:then|elif|else|do){_END}")
_SEPARATOR = re.compile(rf"&&|\|\||;(?![;&])|&|(?=\n|{_DIVIDER.pattern})")
_PIPE = re.compile(r"\|(?!\|)&?")
_REDIRECT = re.compile(r"(\d*)(<<<|<<-?|<[>&]|>[>&|]|[<>](?!\())|(&)(>>?)", re.ASCII)
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)(\+?)=", re.ASCII)
_ARITHMETIC = re.compile(r"[ \t]*\(\(")
_LOOP_VARIABLE = re.compile(r"[ \t]*([A-Za-z_]\w*)", re.ASCII)
_IN = re.compile(rf"in{_END}")
_NO_PARAMETERS = re.compile(r"[ \t]*\([ \t]*\)")
_TEST_OPERATOR = re.compile(r"&&|\|\||[()|]|[<>](?!\()")
_TEST_END = re.compile(rf"\]\]{_END}")
_PARENTHESIS = re.compile(r"\)")
_CASE_END = re.compile(r";;&?|;&")
_BLOCKS: dict[str, tuple[Form, str]] = {
    "(": ("subshell", ")"),
    "{": ("group", "}"),
    "if": ("branch", "fi"),
    "while": ("while", "done"),
    "until": ("while", "done"),
}
_ARGUMENTS: Word = (Expansion("variable", name="@"),)


class Parser(Scanner):
    """Each method reads one form from the current position, or raises `NotUnderstood`."""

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
                pipe = Pipe([Block("subshell", (pipe,))], conditional)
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

    def _stage(self) -> Command | Block:
        opener = self.take(_OPENER)
        if not opener:
            return self._command()
        block = self._block(opener[0])
        while redirect := self._redirect():
            block.redirects.append(redirect)
        return block

    def _command(self) -> Command | Block:
        command = Command([], [], [])
        while True:
            if redirect := self._redirect():
                command.redirects.append(redirect)
            elif not command.words and (found := self.take(_ASSIGNMENT)):
                command.assignments.append((found[1], self._value(appends=bool(found[2]))))
            elif word := self.word():
                command.words.append(word)
            elif len(command.words) == 1 and self.take(_NO_PARAMETERS):
                return self._function(command.words[0])
            elif command.assignments or command.words or command.redirects:
                return command
            else:
                raise self.unexpected()

    def _value(self, *, appends: bool) -> Word:
        if self.skip("("):
            return (Expansion("other", inner=tuple(chain(*self._words_until(_PARENTHESIS)))),)
        value = self.rest_of_word()
        return (Expansion("other", inner=value),) if appends else value

    def _needed_word(self) -> Word:
        if word := self.word():
            return word
        raise self.unexpected()

    def _words_until(self, end: re.Pattern[str]) -> list[Word]:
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

    def _block(self, opener: str) -> Block:
        match opener:
            case "((":
                return Block("group", words=[(self.arithmetic(),)])
            case "[[":
                return Block("group", words=self._words_until(_TEST_END))
            case "for":
                return self._for()
            case "case":
                return self._case()
            case "function":
                name = self.word()
                self.take(_NO_PARAMETERS)
                return self._function(name)
        form, closer = _BLOCKS[opener]
        return Block(form, self._through(closer))

    def _function(self, name: Word) -> Block:
        self.skip_lines()
        match name:
            case [Text(text=text, quoted=False)]:
                with self.nested():
                    return Block("function", (Pipe([self._stage()], conditional=True),), name=text)
        raise self.unexpected()

    def _for(self) -> Block:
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
        return Block("for" if name else "while", self._through("done"), words, name)

    def _case(self) -> Block:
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
        return Block("branch", tuple(body), words)
