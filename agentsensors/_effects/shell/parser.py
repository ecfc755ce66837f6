"""The grammar of bash, as far as agents use it."""

import re
from collections.abc import Iterator

from agentsensors._effects.shell.scanner import (
    Block,
    Command,
    Expansion,
    Pipe,
    Redirect,
    Scanner,
    Script,
    Text,
    Word,
)

_END = r"(?=[ \t\n;&|()<>]|\Z)"
_OPENER = re.compile(rf"(?:if|while|until|for|case|function|\{{|\[\[){_END}|\(\(?")
_CLOSER = re.compile(rf"(?:then|elif|else|fi|do|done|esac|\}}){_END}|\)|;;&?|;&")
_PREFIX = re.compile(r"(?>(?:(?:!|time(?: -p)?)[ \t]+(?!-))*)")
_SEPARATOR = re.compile(r"&&|\|\||;(?![;&])|&|(?=\n)")
_PIPE = re.compile(r"\|(?!\|)&?")
_REDIRECT = re.compile(r"(\d*)(<<<|<<-?|<[>&]|>[>&|]|[<>](?!\())|(&)(>>?)", re.ASCII)
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)(\+?)=", re.ASCII)
_NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_IN = re.compile(rf"in{_END}")
_NO_PARAMETERS = re.compile(r"[ \t]*\([ \t]*\)")
_TEST_OPERATOR = re.compile(r"&&|\|\||[()|]|[<>](?!\()")
_TEST_END = re.compile(rf"\]\]{_END}")
_ARGUMENTS: Word = (Expansion("variable", quoted=True, name="@"),)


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

    def _through(self, *closers: str) -> tuple[Script, str]:
        script, closer = self.script(*closers), self._closer()
        self.skip(closer)
        return script, closer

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
        if not self.skip("("):
            value = self.rest_of_word()
            if appends:
                return (Expansion("other", quoted=True, inner=value),)
            return value
        items = self._words()
        if not self.skip(")"):
            raise self.unexpected()
        return (Expansion("other", quoted=True, inner=tuple(part for item in items for part in item)),)

    def _words(self) -> tuple[Word, ...]:
        return tuple(iter(self.word, ()))

    def _redirect(self) -> Redirect | None:
        self.skip_blanks()
        found = self.take(_REDIRECT)
        if not found:
            return None
        redirect = Redirect(found[1] or found[3] or "", found[2] or found[4], self.word())
        if not redirect.word:
            raise self.unexpected()
        if redirect.operator in ("<<", "<<-"):
            self.await_text(redirect)
        return redirect

    def _block(self, opener: str) -> Block:
        match opener:
            case "(":
                return Block("subshell", self._through(")")[0])
            case "{":
                return Block("group", self._through("}")[0])
            case "((":
                return Block("group", words=((self.arithmetic(),),))
            case "[[":
                return self._test()
            case "if":
                return self._if()
            case "for":
                return self._for()
            case "case":
                return self._case()
            case "function":
                name = self.word()
                self.take(_NO_PARAMETERS)
                return self._function(name)
        return Block("while", self._through("do")[0] + self._through("done")[0])

    def _function(self, name: Word) -> Block:
        self.skip_lines()
        match name:
            case [Text(text=text, quoted=False)]:
                with self.nested():
                    return Block("function", (Pipe([self._stage()], conditional=True),), name=text)
        raise self.unexpected()

    def _test(self) -> Block:
        words = []
        self.skip_blanks()
        while not self.take(_TEST_END):
            if not self.take(_TEST_OPERATOR):
                words.append(self.word())
                if not words[-1]:
                    raise self.unexpected()
            self.skip_blanks()
        return Block("group", words=tuple(words))

    def _if(self) -> Block:
        body: list[Pipe] = []
        closer = "elif"
        while closer == "elif":
            body += self._through("then")[0]
            arm, closer = self._through("elif", "else", "fi")
            body += arm
        if closer == "else":
            body += self._through("fi")[0]
        return Block("branch", tuple(body))

    def _for(self) -> Block:
        self.skip_blanks()
        if self.skip("(("):
            header = (self.arithmetic(),)
            return Block("while", self._loop_body(), (header,))
        name = self.take(_NAME)
        if not name:
            raise self.unexpected()
        self.skip_lines()
        words = self._words() if self.take(_IN) else (_ARGUMENTS,)
        return Block("for", self._loop_body(), words, name[0])

    def _loop_body(self) -> Script:
        self.skip_blanks()
        self.skip(";")
        if self._through("do")[0]:
            raise self.unexpected()
        return self._through("done")[0]

    def _case(self) -> Block:
        words = [self.word()]
        body: list[Pipe] = []
        self.skip_lines()
        if not self.take(_IN):
            raise self.unexpected()
        self.skip_lines()
        while self._closer() != "esac":
            self.skip("(")
            words += self._words()
            while self.skip("|"):
                words += self._words()
            if not self.skip(")"):
                raise self.unexpected()
            body += self.script(";;", ";&", ";;&", "esac")
            if self._closer() != "esac":
                self.skip(self._closer())
                self.skip_lines()
        self.skip("esac")
        return Block("branch", tuple(body), tuple(words))
