"""Whether a call, or an override, fits a function's signature."""

import ast
import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

from agentsensors._source.inference import body_of
from agentsensors._source.outline import Definition, dotted

# Any other decorator may change what a function or a class takes.
_OTHER_DECORATOR = re.compile(
    r"^\s*@(?!(?:\w+\.)*(?:(?:static|class|abstract)method|(?:lru_)?cache|(?:async)?contextmanager|override"
    r"|final|total_ordering|dataclass)\b)",
    re.MULTILINE,
)
_UNUSUAL_CLASS = re.compile(r"metaclass=(?!(?:abc\.)?ABCMeta)|\binit=|kw_only|KW_ONLY")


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
            if name in given and name in self.keywords:
                return f"is given `{name}` twice"
            if name not in self.keywords and not self.has_kwargs:
                return f"takes no keyword `{name}`"
        missing = [f"`{name}`" for name in self.required if name not in (*given, *keywords)]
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
    match body_of(function.source).statements:
        case [ast.FunctionDef() | ast.AsyncFunctionDef() as node] if not _is_wrapped(function):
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


def constructor_of(lineage: Sequence[Definition], *, has_foreign_base: bool) -> Signature | None:
    """What making an instance takes, `self` included, if `__init__` or a dataclass's fields decide that."""
    if any(
        _is_wrapped(one) or "__new__" in one.members or _UNUSUAL_CLASS.search(one.source) for one in lineage
    ):
        return None
    for cls in lineage:
        for function in cls.members.get("__init__", [])[-1:]:
            return signature_of(function)
        if fields_of(cls) is not None and not has_foreign_base:
            fields = {"self": True}
            for one in reversed(lineage):
                fields |= fields_of(one) or {}
            return Signature([*fields], [*fields], [name for name in fields if fields[name]])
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


def _is_wrapped(definition: Definition) -> bool:
    return _OTHER_DECORATOR.search(definition.decorators) is not None
