"""The tool `submit_impact_plan`, and the forms in which models send a plan."""

import json
import re
from collections.abc import Mapping
from functools import cache
from typing import Annotated, NotRequired

from typing_extensions import TypedDict

from agentsensors._tools.specs import ToolSpec

SUBMIT = "submit_impact_plan"

_MAX_ENTRIES = 1000
_FORM = 'module_plan must be a list of {"path": ..., "change": ...}'
# A description that is one of the usual phrases for "no change", with at most a reason after it.
_NO_CHANGE = re.compile(
    r"\W*(?:no[ _-](?:code )?(?:changes?|edits?|modifications?)|(?:stays |remains |left )?unchanged"
    r"|(?:leave|keep)(?: it)? (?:as is|unchanged)|(?:does|will) not change"
    r"|none(?=\W*\Z| needed| required)|n/a)"
    r"(?: (?:is|are|here|needed|required|necessary|expected|planned|(?:to|in|for) this (?:file|module)))*"
    r"\s*(?:\Z|(?!-[\w>])[^\w\s]|(?:because|since|as)\b)",
    re.IGNORECASE,
)
# What turns "no change" into a change after all: an exception to it, or a clause that orders an edit.
_EXCEPTION = re.compile(
    r"\b(?:but|except|besides|apart from|other than|beyond)\b|[^\w\s]\s+(?:(?:only|just|then|also) )?"
    r"(?:add|fix|rename|remove|delete|update|replace|move|rewrite|refactor|extract|reformat) ",
    re.IGNORECASE,
)


class PlannedChange(TypedDict):
    """What will happen to one file."""

    path: Annotated[str, "The file, relative to the project's root."]
    change: Annotated[str, "What will change in it. Name the functions, classes and constants."]
    no_change: NotRequired[Annotated[bool, "True for a file that you have checked and will leave as it is."]]


def submit_impact_plan(module_plan: list[PlannedChange]) -> str:
    """Submit the plan that unlocks editing. Until one is accepted, you cannot change the project.

    First read every file that you will change, and the modules that import them. Once the plan is
    accepted, edit from your next turn on, and only the planned files. To amend it, submit it again whole.

    Args:
        module_plan: Every file that you will change, create or delete, and every non-test module that
            uses what you will change, with no_change if it needs none.
    """
    raise RuntimeError(f"{SUBMIT} is answered by PlanLockGate. Call it through a dispatcher.")


@cache
def submit_spec() -> ToolSpec:
    spec = ToolSpec.from_function(submit_impact_plan)
    # OpenAI's strict mode takes no optional field. A call that leaves `no_change` out is still accepted.
    entry = spec.parameters["properties"]["module_plan"]["items"]
    entry["required"] = list(entry["properties"])
    return spec


def is_no_change(change: str) -> bool:
    return bool(_NO_CHANGE.match(change)) and not _EXCEPTION.search(change)


def entries(module_plan: object) -> list[tuple[str, str]]:
    """Each path with its change, from a list, a `{path: change}` mapping, or either as JSON text.

    Raises:
        ValueError: It has none of these forms. The message is for the model.
    """
    if isinstance(module_plan, str):
        try:
            module_plan = json.loads(module_plan)
        except (ValueError, RecursionError):
            raise ValueError(f"{_FORM}, and this text is not JSON") from None
    if isinstance(module_plan, Mapping):
        is_one_entry = {"path"} < module_plan.keys() <= {"path", "change", "no_change"}
        pairs = module_plan.items()
        module_plan = (
            [module_plan] if is_one_entry else [{"path": key, "change": text} for key, text in pairs]
        )
    if not isinstance(module_plan, list | tuple):
        raise ValueError(f"{_FORM}, not {module_plan!r:.80}")
    if len(module_plan) > _MAX_ENTRIES:
        raise ValueError(f"A plan can list at most {_MAX_ENTRIES} files. Split the task")
    return [_entry(item) for item in module_plan]


def _entry(item: object) -> tuple[str, str]:
    if isinstance(item, Mapping):
        path, change = item.get("path"), item.get("change") or ""
        if isinstance(path, str) and path.strip() and isinstance(change, str):
            # The field wins over the words, so that a reason such as "but see b.py" cannot undo it.
            is_overruled = item.get("no_change") in (True, "true") and not is_no_change(change)
            return path.strip(), "no change" if is_overruled else change.strip()
    raise ValueError(f"{_FORM}, and {item!r:.80} is not such an entry")
