"""Finds what a change of Python source broke.

The names whose interface changed lead to the places that spell them. Each place is judged twice, against the
project as it was and as it is, and only a fault that is new counts.
"""

import ast
import re
import sys
from collections.abc import Collection, Iterator, Mapping
from difflib import SequenceMatcher
from functools import cache, partial
from itertools import chain
from operator import attrgetter
from typing import NamedTuple

from agentsensors._source.files import Files, is_test_path
from agentsensors._source.inference import CALL, Inference, Reference, body_of
from agentsensors._source.names import Index, member
from agentsensors._source.outline import Definition, Dotted, Import, dotted
from agentsensors._source.uses import UseSite, classes_with, module_name, search, sites_in, spelling
from agentsensors._text.syntax import on_deep_stack, parse_python
from agentsensors._workspace.protocol import Workspace

_GONE = "is gone"
_MAY_BE_GONE = "may be inherited or set elsewhere"
_MIN_RENAME_SIMILARITY = 0.75
_MAX_COMPARED = 50
# Code that expects a name to be missing or a call to fail, such as `except ImportError`.
_GUARD = re.compile(
    r"^(?:except|with) .*(?:Import|ModuleNotFound|Attribute|Name|Type)Error"
    r"|hasattr\(|^if .*(?:version_info|__version__)",
    re.MULTILINE,
)
# Lines that may hand a coroutine to an event loop.
_AWAITS = re.compile(r"\b(?:await|async|asyncio|anyio|trio|run\w*|gather|\w*_(?:task|future|soon|sync))\b")
_PLAIN_BASE = re.compile(r"(?:\w+\.)*(?:ABC|Generic|Protocol|Exception|Enum|NamedTuple)")
# The project's Python may be newer than ours.
_NEWER_SYNTAX = re.compile(
    r"f-string|\b[tT][rR]?[\"']|^\s*(?:type \w+.*=|(?:async def|def|class) \w+\[|except [\w., ]+:)",
    re.MULTILINE,
)
# Any other decorator may change what a function or a class takes.
_OTHER_DECORATOR = re.compile(
    r"^\s*@(?!(?:\w+\.)*(?:(?:static|class|abstract)method|(?:lru_)?cache|(?:async)?contextmanager|override"
    r"|final|total_ordering|dataclass)\b)",
    re.MULTILINE,
)
_UNUSUAL_CLASS = re.compile(r"metaclass=(?!(?:abc\.)?ABCMeta)|\binit=|kw_only|KW_ONLY")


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
    texts = {path: old[path] for path in files.sources_among(old)}
    now, before = _Judge(files), _Judge(files.with_texts(texts))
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
            words |= dict.fromkeys(_changed_words(before, now, path), path)
    successors = _successors(before, now, texts)
    for site in chain.from_iterable(search(now, words, next(iter(words.values()), ""))):
        fault = now.fault(site)
        if fault in (_GONE, _MAY_BE_GONE):
            fault = successors.get(site.word, fault)
        if fault not in ("", _MAY_BE_GONE) and not before.fault(site):
            new.append(_break_at(site, f"`{site.word}` {fault}"))
    told = {one.key for one in standing}
    return [*{one.key: one for one in new if one.key not in told}.values()], standing


def _break_at(site: UseSite, reason: str) -> Break:
    return Break(site.scope.file, site.line, site.scope.name, site.word, reason, site.text)


class _Judge(Inference):
    """Says what is surely wrong at a site, in one version of the project."""

    def __init__(self, files: Files) -> None:
        super().__init__(files)
        self._holders = cache(partial(classes_with, self))

    def syntax_errors(self, file: str) -> list[Break]:
        text = self.files.text(file)
        try:
            if not self.outline(file).is_parsed:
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
        sites = sites_in(self, known.file, {known.word})
        return [
            _break_at(one, known.reason) for one in sites if one.scope.name == known.scope and self.fault(one)
        ]

    def fault(self, site: UseSite) -> str:
        """The end of a sentence that starts with the site's word, or `""`."""
        if isinstance(site.code, Import):
            fault = self._of_import(site.code, site)
        elif isinstance(site.code, Definition):
            fault = self._of_override(site.code)
        else:
            fault = self._of_name(site.code.path, site.scope) or self._of_call(site.code, site)
        return "" if fault and any(map(_GUARD.search, _headers_around(site))) else fault

    def _of_import(self, one: Import, site: UseSite) -> str:
        modules = self.modules(one.module, site.scope.file)
        if modules:
            is_gone = site.word == one.name and self.lacks(modules[0], one.name)
        else:  # so is any foreign module, but that was gone before too
            is_gone = one.module.partition(".")[0] not in sys.stdlib_module_names
        return _GONE if is_gone else ""

    def _of_name(self, path: Dotted, scope: Definition) -> str:
        if not self.is_missing(path, scope):
            return ""
        name, cls = path[-1], self.value(path[:-1], scope).meaning
        if cls and (self._is_foreign(cls) or any(cls in self.lineage(one) for one in self._holders(name))):
            return _MAY_BE_GONE
        return _MAY_BE_GONE if name.startswith("__") else _GONE

    def _is_foreign(self, cls: Definition) -> bool:
        """Whether a class has a base outside the project that may give it any attribute."""
        return not all(map(_PLAIN_BASE.fullmatch, self.foreign_bases(cls)))

    def _of_call(self, reference: Reference, site: UseSite) -> str:
        path, _, call = reference
        value = self.value(path, site.scope)
        if not call or value.is_instance or not (callee := value.meaning):
            return ""
        if value.classes:
            signature, bound = self._constructor(callee), True
        elif callee in self.referents(path, site.scope):  # a variable may hold a bound method
            owner = self.value(path[:-1], site.scope)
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

    def _constructor(self, made: Definition) -> "Signature | None":
        """What making an instance takes, `self` included, if `__init__` or a dataclass's fields say."""
        lineage = self.lineage(made)
        if member(lineage, "__new__") or any(
            _OTHER_DECORATOR.search(one.decorators) or _UNUSUAL_CLASS.search(one.source) for one in lineage
        ):
            return None
        for cls in lineage:
            if versions := cls.members.get("__init__"):
                return signature_of(versions[-1])
            if fields_of(cls) is not None and not self._is_foreign(made):
                fields = {"self": True}
                for one in reversed(lineage):
                    fields |= fields_of(one) or {}
                return Signature([*fields], [*fields], [name for name in fields if fields[name]])
        return None

    def _of_override(self, method: Definition) -> str:
        name = method.short_name
        if method.parent is not method.owner or name.startswith("__"):
            return ""
        if self.is_missing(inherited := ("super", CALL, name), method):
            return _MAY_BE_GONE
        match self.referents(("self", name), method), self.referents(inherited, method):
            case [own], [base]:
                ours, theirs = signature_of(own), signature_of(base)
                if ours and theirs and not ours.can_stand_for(theirs):
                    return f"no longer fits {base.name} ({base.file}:{base.line})"
        return ""


def _headers_around(site: UseSite) -> list[str]:
    """The statements of its scope that hold a site, from the outermost in, each without the blocks in it."""
    line = site.line - site.scope.start + 2
    return [
        "\n".join(re.findall(r"^\S.*", ast.unparse(one), re.MULTILINE))
        for one in ast.walk(ast.Module(body_of(site.scope.source).statements, []))
        if isinstance(one, ast.stmt) and one.lineno <= line <= (one.end_lineno or 0)
    ]


def _may_await(site: UseSite) -> bool:
    """Whether the call's statement, or a line that uses a variable that it sets, may await its result."""
    own = "".join(_headers_around(site)[-1:])
    lines = [own]
    if kept := re.match(r"([\w.]+?)(?: \+?=|:|\.(?:append|add|extend)\()", own):
        lines += re.findall(rf".*\b{kept[1]}\b.*", site.scope.source)
    return any(_AWAITS.search(re.sub(rf"\b{site.word}\b", "", line)) for line in lines)


def _differing(before: Index, now: Index, paths: Collection[str], *fields: str) -> list[list[Definition]]:
    """The definitions that only the older project has, and only the newer, when compared by some fields."""
    key = attrgetter("file", "name", *fields)
    old, new = (
        {
            key(one): one
            for path in paths
            if path in index.files.paths
            for one in index.outline(path).scopes
            if not one.is_local
        }
        for index in (before, now)
    )
    return [[old[one] for one in old if one not in new], [new[one] for one in new if one not in old]]


def _changed_words(before: Index, now: Index, path: str) -> set[str]:
    """The names in a file that are gone, or that take other arguments than they did."""
    gone, added = _differing(before, now, [path], "source")
    had = {fact for one in gone for fact in _interface(before, one)}
    has = {fact for one in added for fact in _interface(now, one)}
    words = set()
    for fact in had ^ has:
        owner, word, _ = fact
        if word == "__init__":
            words |= {word, owner.rpartition(".")[2], "cls"}
        elif fact in had or not before.outline(path).is_parsed:
            words.add(word)
    return set(filter(str.isidentifier, words))


def _interface(index: Index, one: Definition) -> Iterator[tuple[str, str, object]]:
    """What other code can rely on in a definition, each as its owner, a name, and what is true of that."""
    owner, values = one.name.rpartition(".")[0], body_of(one.source).values
    if one.kind == "function":
        yield owner, one.short_name, (one.decorators, str(signature_of(one)))
        yield from ((owner, key[5:], None) for key in values if key.startswith("self."))
    elif not one.only_alters:
        yield owner, spelling(one), None
        if one.kind == "class":
            yield one.name, "__init__", (one.bases, str(fields_of(one)))
        for name in [*values, *index.members(one)]:
            yield one.name, name, None
        for name, imports in one.imports.items():
            yield one.name, name, imports[0][:2]


def _successors(before: Index, now: Index, paths: Collection[str]) -> dict[str, str]:
    """By a name that is gone, where its code is now, if nearly the same code is new under another."""
    gone, added = _differing(before, now, paths)
    found = {}
    for old in gone[:_MAX_COMPARED]:
        likeness = {
            one: SequenceMatcher(None, _words_of(before, old), _words_of(now, one)).ratio()
            for one in added[:_MAX_COMPARED]
            if one.kind == old.kind
        }
        match [one for one in likeness if likeness[one] >= max(*likeness.values(), _MIN_RENAME_SIMILARITY)]:
            case [one] if one.name:
                found[spelling(old)] = f"is now `{one.name}` in {one.file}"
            case [module]:
                found[spelling(old)] = f"is now {module.file}"
    return found


def _words_of(index: Index, one: Definition) -> list[str]:
    """The words of all of a definition's code, but for its name."""
    code = "\n".join(index.files.text(one.file).split("\n")[one.start - 1 : one.end])
    skipped = (spelling(one), "def", "class", "self")
    return [word for word in re.findall(r"\w+", code)[:500] if word not in skipped]


# Whether a call, or an override, fits a signature.


class Signature(NamedTuple):
    """What a function takes.

    Attributes:
        positional: The parameters that can be given by position, `self` included.
        keywords: Those that can be given by name.
        required: Those without a default.
    """

    positional: list[str]
    keywords: list[str]
    required: list[str]
    has_varargs: bool = False
    has_kwargs: bool = False
    is_coroutine: bool = False

    def mismatch(self, count: int, keywords: Collection[str], *, is_partial: bool = False) -> str:
        """Why a call fails, or `""`. With `is_partial`, it has further arguments that cannot be seen."""
        given = self.positional[:count]
        if count > len(self.positional) and not self.has_varargs:
            return "is given too many positional arguments"
        for name in keywords:
            if name in self.keywords:
                if name in given:
                    return f"is given `{name}` twice"
                given.append(name)
            elif not self.has_kwargs:
                return f"takes no keyword `{name}`"
        missing = [f"`{name}`" for name in self.required if name not in given]
        return f"needs {', '.join(missing)}" if missing and not is_partial else ""

    def mismatch_of(self, call: ast.Call, bound: int) -> str:
        """As `mismatch`. `bound` is 1 where Python itself passes `self` or `cls`."""
        positional = [one for one in call.args if not isinstance(one, ast.Starred)]
        keywords = [one.arg for one in call.keywords if one.arg]
        is_partial = len(positional) + len(keywords) < len(call.args) + len(call.keywords)
        return self.mismatch(bound + len(positional), keywords, is_partial=is_partial)

    def can_stand_for(self, base: "Signature") -> bool:
        """Whether it takes both the shortest and the longest call that `base` takes."""
        count = len(set(base.required) & set(base.positional))
        by_name = [name for name in base.keywords if name not in base.positional]
        is_open = base.has_varargs or base.has_kwargs
        shortest = self.mismatch(count, base.required[count:], is_partial=is_open)
        longest = self.mismatch(len(base.positional), by_name, is_partial=True)
        named = self.mismatch(count, base.positional[count:] + by_name, is_partial=True)
        return self.is_coroutine == base.is_coroutine and not shortest and not (longest and named)


def signature_of(function: Definition) -> Signature | None:
    """A function's signature, unless a decorator may change it."""
    is_wrapped = _OTHER_DECORATOR.search(function.decorators)
    match body_of(function.source).statements:
        case [ast.FunctionDef() | ast.AsyncFunctionDef() as node] if not is_wrapped:
            listed = node.args
            positional = [one.arg for one in listed.posonlyargs + listed.args]
            defaults = zip(listed.kwonlyargs, listed.kw_defaults, strict=True)
            required = positional[: len(positional) - len(listed.defaults)]
            return Signature(
                positional,
                [one.arg for one in listed.args + listed.kwonlyargs],
                required + [one.arg for one, default in defaults if not default],
                bool(listed.vararg),
                bool(listed.kwarg),
                isinstance(node, ast.AsyncFunctionDef) and "yield" not in function.source,
            )
    return None


def fields_of(cls: Definition) -> dict[str, bool] | None:
    """The fields of a dataclass or a named tuple, each with whether it surely lacks a default."""
    if "dataclass" not in cls.decorators and ("NamedTuple",) not in [base[-1:] for base in cls.bases]:
        return None
    return {
        dotted(node.target)[-1]: node.value is None
        for header in body_of(cls.source).statements
        for node in getattr(header, "body", ())
        if isinstance(node, ast.AnnAssign) and "ClassVar" not in ast.dump(node.annotation)
    }
