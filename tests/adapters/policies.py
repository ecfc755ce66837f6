"""Small middleware whose effects are easy to see."""

import attrs

from agentsensors import ToolResult


def shout(call, context):
    result = yield call
    return attrs.evolve(result, text=result.text.upper())


def exclaim(call, context):
    if "content" in call.args:
        call = attrs.evolve(call, args={**call.args, "content": call.args["content"] + "!"})
    return (yield call)


def deny(call, context):
    return ToolResult("locked", is_error=True)
    yield


def count(call, context):
    number = context.state.add("calls")
    return attrs.evolve((yield call), text=str(number))


def swallow(call, context):
    try:
        return (yield call)
    except Exception:
        return ToolResult("swallowed")


def withhold(call, context):
    yield call
    return ToolResult("withheld")


class Hide:
    def tools(self, offered, context):
        return [spec for spec in offered if spec.name != "echo"]

    def __call__(self, call, context):
        return (yield from deny(call, context))


def echo(text: str = "hi") -> str:
    """Say it back."""
    return text


class Forgetful:
    """Counts how often it is told to forget."""

    def __init__(self):
        self.times = 0

    def __call__(self, call, context):
        return (yield call)

    def on_forget(self, context):
        self.times += 1
        return "The plan stands."


class Objector:
    """Objects twice, and counts the user's prompts."""

    def __init__(self):
        self.objections, self.prompts = ["Twice.", "Once."], 0

    def __call__(self, call, context):
        return (yield call)

    def objection(self, dispatch):
        return self.objections.pop() if self.objections else None

    def on_prompt(self, context):
        self.prompts += 1
