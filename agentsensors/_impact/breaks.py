"""Finds what a change of Python source broke.

The names whose interface changed lead to the places that spell them. Each place is judged twice, against the
project as it was and as it is, and only a fault that is new counts.
"""

import ast
import re
import sys
from collections.abc import Iterator, Mapping
from difflib import SequenceMatcher
from typing import NamedTuple

from agentsensors._impact.signatures import constructor_of, fields_of, signature_of
from agentsensors._source.files import Files, is_test_path
from agentsensors._source.inference import CALL, Inference, Reference, body_of
from agentsensors._source.names import Index
from agentsensors._source.outline import Definition, Dotted, Import
from agentsensors._source.uses import Site, module_name, search, sites_in
from agentsensors._text.syntax import on_deep_stack, parse_python
from agentsensors._workspace.protocol import Workspace

_GONE = "is gone"
_MAY_BE_GONE = "may be inherited or set elsewhere"
_MIN_RENAME_SIMILARITY = 0.75
_MAX_COMPARED = 50
# Code that expects a name to be missing or a call to fail.
_GUARD = re.compile(
    r"^(?:except|with) .*(?:Import|ModuleNotFound|Attribute|Name|Type)Error"
    r"|hasattr\(|^if .*(?:version_info|__version__)",
    re.MULTILINE,
)
# Lines that may hand a coroutine to an event loop.
_AWAITS = re.compile(r"\b(?:await|async|asyncio|anyio|trio|run\w*|gather|\w*_(?:task|future|soon|sync))\b")
_PLAIN_BASE = re.compile(r"(?:\w+\.)*(?:ABC|Generic|Protocol|Exception|Enum)")
# The project's Python may be newer than ours.
_NEWER_SYNTAX = re.compile(
    r"f-string|\b[tT][rR]?[\"']|^\s*(?:type \w+.*=|(?:async def|def|class) \w+\[|except [\w., ]+:)",
    re.MULTILINE,
)


class Break(NamedTuple):
    """A line that no longer works.

    Attributes:
        scope: The name of the definition that holds it.
        word: The name that it uses. Empty for a file that does not parse.
    """

    file: str
    line: int
    scope: str
    word: str
    reason: str
    text: str

    @property
    def key(self) -> str:
        return f"{self.file}:{self.line}:{self.word}"

    @property
    def told(self) -> str:
        return f"{self.file}:{self.line}: {self.reason}"


@on_deep_stack
def review(
    workspace: Workspace, old: Mapping[str, str | None], known: list[Break]
) -> tuple[list[Break], list[Break]]:
    """What a change broke, and which of the `known` breaks still stand, at their present lines.

    Args:
        old: The earlier text of each changed file, or `None` if it is new.
    """
    files = Files(workspace)
    # A file that exists and is not listed lies in a hidden folder or in build output.
    unlisted = workspace.read([path for path in old if path not in files.paths], limit=1)
    texts = {path: old[path] for path in sorted(old) if path not in unlisted}
    now, before = _Judge(Index(files)), _Judge(Index(files.with_texts(texts)))
    # While a file does not parse, its definitions cannot be seen, so nothing that used them counts as mended.
    is_blind = any(map(now.syntax_errors, {*texts, *(one.file for one in known if not one.word)}))
    standing = []
    for one in known:
        standing += [one] if is_blind and one.word else now.still(one)
    new: list[Break] = []
    words: dict[str, str] = {}
    for path in texts:
        if errors := now.syntax_errors(path):
            is_sample = old[path] is None and is_test_path(path) and not module_name(path).startswith("test")
            new += [] if is_sample or before.syntax_errors(path) else errors
        else:
            words |= dict.fromkeys(_changed_words(before.index, now.index, path), path)
    successors = _successors(before.index, now.index, list(texts)) if words else {}
    for _, sites in search(now.index, words, next(iter(words.values()), "")):
        for site in sites:
            fault, successor = now.fault(site), successors.get(site.word)
            if fault in (_GONE, _MAY_BE_GONE) and successor:
                fault = successor
            if fault not in ("", _MAY_BE_GONE) and not before.fault(site):
                new.append(now.at(site, f"`{site.word}` {fault}"))
    told = {one.key for one in standing}
    return [*{one.key: one for one in new if one.key not in told}.values()], standing


class _Judge:
    """Says what is surely wrong at a site, in one version of the project."""

    def __init__(self, index: Index) -> None:
        self.index = index
        self._inference = Inference(index)

    def at(self, site: Site, reason: str) -> Break:
        file = site.scope.file
        text = self.index.files.text(file).split("\n")[site.line - 1]
        return Break(file, site.line, site.scope.name, site.word, reason, text)

    def syntax_errors(self, file: str) -> list[Break]:
        text = self.index.files.text(file)
        try:
            if not self.index.outline(file).is_parsed:
                parse_python(text)
        except SyntaxError as error:
            line = "".join(text.split("\n")[(error.lineno or 1) - 1 :][:1])
            if error.lineno and not _NEWER_SYNTAX.search(f"{error.msg}\n{line}"):
                return [Break(file, error.lineno, "", "", f"the file does not parse: {error.msg}", line)]
        return []

    def still(self, known: Break) -> list[Break]:
        """A break as it is now, if it has not been mended. Its line may have moved."""
        if not known.word:
            return self.syntax_errors(known.file)
        sites = [
            one for one in sites_in(self.index, known.file, {known.word}) if one.scope.name == known.scope
        ]
        return [self.at(site, known.reason) for site in sites if self.fault(site)]

    def fault(self, site: Site) -> str:
        """The end of a sentence that starts with the site's word, or `""`."""
        if isinstance(site.code, Import):
            fault = self._of_import(site.code, site)
        elif isinstance(site.code, Definition):
            fault = self._of_override(site.code)
        else:
            fault = self._of_name(site.code.path, site.scope) or self._of_call(site.code, site)
        return "" if fault and _is_guarded(site) else fault

    def _of_import(self, one: Import, site: Site) -> str:
        modules = self.index.modules(one.module, site.scope.file)
        if modules:
            is_gone = site.word == one.name and self._inference.lacks(modules[0], one.name)
        else:  # so is any foreign module, but that was gone before too
            is_gone = one.module.partition(".")[0] not in sys.stdlib_module_names
        return _GONE if is_gone else ""

    def _of_name(self, path: Dotted, scope: Definition) -> str:
        if not self._inference.is_missing(path, scope):
            return ""
        cls = self._inference.value(path[:-1], scope).meaning
        if isinstance(cls, Definition) and (self._is_foreign(cls) or self._is_in_a_subclass(cls, path[-1])):
            return _MAY_BE_GONE
        return _MAY_BE_GONE if path[-1].startswith("__") else _GONE

    def _is_foreign(self, cls: Definition) -> bool:
        """Whether a class has a base outside the project that may give it any attribute."""
        return not all(map(_PLAIN_BASE.fullmatch, self.index.foreign_bases(cls)))

    def _is_in_a_subclass(self, cls: Definition, name: str) -> bool:
        sets = re.compile(rf"def {name}\b|\b{name}(?: =|:)")
        return any(
            cls in self.index.lineage(one if one.kind == "class" else one.owner or one)
            for file in self.index.files.containing([name])
            if sets.search(self.index.files.text(file))
            for one in self.index.outline(file).definitions
            if sets.search(one.source)
        )

    def _of_call(self, reference: Reference, site: Site) -> str:
        path, _, call = reference
        value = self._inference.value(path, site.scope)
        if not call or value.is_instance or not isinstance(callee := value.meaning, Definition):
            return ""
        if value.classes:
            signature, bound = constructor_of(value.classes, has_foreign_base=self._is_foreign(callee)), True
        elif callee in self._inference.meanings(path, site.scope):  # a variable may hold a bound method
            owner = self._inference.value(path[:-1], site.scope)
            is_static = "staticmethod" in callee.decorators or callee.short_name == "__new__"
            bound = "classmethod" in callee.decorators or (owner.is_instance and not is_static)
            signature = signature_of(callee)
        else:
            return ""
        if not signature:
            return ""
        if signature.is_coroutine and not _may_await(site):
            return "is async, and is not awaited"
        return signature.mismatch_of(call, int(bound))

    def _of_override(self, method: Definition) -> str:
        name = method.short_name
        if not method.parent or method.parent.kind != "class" or name.startswith("__"):
            return ""
        if self._inference.is_missing(("super", CALL, name), method):
            return _MAY_BE_GONE
        own, base = (
            self._inference.meanings((*start, name), method) for start in (["self"], ["super", CALL])
        )
        match own, base:
            case [Definition() as own_method], [Definition() as base_method]:
                ours, theirs = signature_of(own_method), signature_of(base_method)
                if ours and theirs and not ours.can_stand_for(theirs):
                    return f"no longer fits {base_method.name} ({base_method.file}:{base_method.line})"
        return ""


def _statements_around(site: Site) -> list[ast.stmt]:
    """The statements of its scope that hold a site, from the outermost in."""
    line = site.line - site.scope.start + 2
    nodes = ast.walk(ast.Module(body_of(site.scope.source).statements, []))
    return [one for one in nodes if isinstance(one, ast.stmt) and one.lineno <= line <= (one.end_lineno or 0)]


def _headers(statement: ast.stmt) -> str:
    """A statement's code, without the blocks in it."""
    return "\n".join(re.findall(r"^\S.*", ast.unparse(statement), re.MULTILINE))


def _is_guarded(site: Site) -> bool:
    """Whether it stands under `try ... except ImportError`, `pytest.raises(TypeError)` or the like."""
    return any(_GUARD.search(_headers(one)) for one in _statements_around(site))


def _may_await(site: Site) -> bool:
    """Whether the call's statement, or a line that uses a variable that it sets, may await its result."""
    own = "".join(map(_headers, _statements_around(site)[-1:]))
    lines = [own]
    if kept := re.match(r"([\w.]+?)(?: \+?=|:|\.(?:append|add|extend)\()", own):
        lines += re.findall(rf".*\b{kept[1]}\b.*", site.scope.source)
    return any(_AWAITS.search(re.sub(rf"\b{site.word}\b", "", line)) for line in lines)


def _changed_words(before: Index, now: Index, path: str) -> set[str]:
    """The names in a file that are gone, or that take other arguments than they did."""
    old, new = ({(one.name, one.source): one for one in _definitions(index, path)} for index in (before, now))
    had = {fact for key in old.keys() - new.keys() for fact in _interface(before, old[key])}
    has = {fact for key in new.keys() - old.keys() for fact in _interface(now, new[key])}
    words = set()
    added = {fact for fact in has - had if fact[1] == "__init__" or not before.outline(path).is_parsed}
    for owner, word, _ in (had - has) | added:
        words.add(word)
        if word == "__init__":
            words |= {owner.rpartition(".")[2], "cls"}
    if path not in now.files.paths:
        words.add(module_name(path))
    return {word for word in words if word.isidentifier()}


def _definitions(index: Index, path: str) -> list[Definition]:
    return [one for one in index.outline(path).scopes if not one.is_local]


def _interface(index: Index, one: Definition) -> Iterator[tuple[str, str, object]]:
    """What other code can rely on in a definition, each as its owner, a name, and what is true of that."""
    owner, values = one.name.rpartition(".")[0], body_of(one.source).values
    if one.kind == "function":
        yield owner, one.short_name, (one.decorators, str(signature_of(one)))
        yield from ((owner, key[5:], None) for key in values if key.startswith("self."))
    elif not one.only_alters:
        yield owner, one.short_name, None
        if one.kind == "class":
            yield one.name, "__init__", (one.bases, "dataclass" in one.decorators and str(fields_of(one)))
        for name in [*values, *index.members(one)]:
            yield one.name, name, None
        for name, imports in one.imports.items():
            yield one.name, name, imports[0][:2]


def _successors(before: Index, now: Index, paths: list[str]) -> dict[str, str]:
    """By a name that is gone, where its code is now, if nearly the same code is new under another."""
    old, new = (
        {
            (path, one.name): one
            for path in paths
            if path in index.files.paths
            for one in _definitions(index, path)
        }
        for index in (before, now)
    )
    added = [new[key] for key in new if key not in old][:_MAX_COMPARED]
    found = {}
    for gone in [old[key] for key in old if key not in new][:_MAX_COMPARED]:
        name, words = _name_and_code(before, gone)
        likeness = {
            one: SequenceMatcher(None, words, _name_and_code(now, one)[1]).ratio()
            for one in added
            if one.kind == gone.kind
        }
        best = [one for one in likeness if likeness[one] >= max(*likeness.values(), _MIN_RENAME_SIMILARITY)]
        if len(best) == 1:
            (one,) = best
            found[name] = f"is now {f'`{one.name}` in ' if one.name else ''}{one.file}"
    return found


def _name_and_code(index: Index, one: Definition) -> tuple[str, list[str]]:
    """A definition's name, and the words of all its code but that name."""
    name = one.short_name or module_name(one.file)
    code = "\n".join(index.files.text(one.file).split("\n")[one.start - 1 : one.end])
    return name, [
        word for word in re.findall(r"\w+", code)[:500] if word not in (name, "def", "class", "self")
    ]
