"""`agentsensors ledger`: print what the middleware did in a saved conversation."""

import json
import time
from argparse import ArgumentParser, Namespace

import attrs

from agentsensors import Pipeline, StateError
from agentsensors._cli import UsageError
from agentsensors._cli.conversations import SavedConversation, conversations_folder, recent_conversations


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "conversation", nargs="?", default="", help="its id, or a part of it (default: the latest)"
    )
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--list", action="store_true", help="list the saved conversations, the latest first")
    form.add_argument("--json", action="store_true", help="print JSON in place of a table")


def main(options: Namespace) -> int:
    wanted = options.conversation
    found = {folder.name: used for used, folder in recent_conversations() if wanted in folder.name}
    if options.list:
        for name, used in found.items():
            print(time.strftime("%Y-%m-%d %H:%M", time.localtime(used)), name)
        return 0
    # A sub-agent's name starts with its parent's, so a whole id must win over a part.
    names = [name for name in found if wanted in (name, name.partition("-")[2])] or list(found)
    if not names:
        which = f"conversation with {wanted!r} in its name" if wanted else "conversation"
        raise UsageError(f"There is no {which} in {conversations_folder()}.")
    if wanted and len(names) > 1:
        raise UsageError(f"{wanted!r} could be any of: {', '.join(names)}.")
    name = names[0]
    try:
        ledger = Pipeline().open(state=SavedConversation(*name.split("-", 1)).load()).ledger()
    except (OSError, StateError) as error:
        raise UsageError(f"The conversation {name} cannot be read: {error}") from error
    print(json.dumps(attrs.asdict(ledger), indent=2) if options.json else f"{name}\n{ledger}")
    return 0
