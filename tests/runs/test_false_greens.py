"""However a failing log is mixed with a green one, the whole never reads as green."""

import random
import re

import pytest

from agentsensors import parse_run
from agentsensors._runs.cleaning import without_escapes
from tests.runs.support import PLAIN

# Kept apart from the product's own list, and simple: what a person would see at a glance.
SHOWS_TROUBLE = re.compile(
    r"^ *(?:FAILED |FAIL\b|--- FAIL|not ok \d(?!.*# TODO)|[✖✕\N{MULTIPLICATION SIGN}] |\d+ failing$"
    r"|<failure )|^E   +\S|^ERROR: test|\.\.\. (?:FAIL|ERROR)|^(?:=+ |Tests: +)?[1-9]\d* failed",
    re.MULTILINE,
)
VERDICTS = {name: parse_run(raw).verdict for name, raw in PLAIN.items()}
GREEN = [without_escapes(PLAIN[name]).splitlines() for name in PLAIN if VERDICTS[name] in ("passed", "empty")]
RED = [without_escapes(PLAIN[name]).splitlines() for name in PLAIN if VERDICTS[name] == "failed"]
RED = [lines for lines in RED if SHOWS_TROUBLE.search("\n".join(lines))]
# Those of pnpm, turbo, compose, concurrently, docker build and CI, and two that no reader knows.
PREFIXES = [
    "packages/{} test: ",
    "@shop/{}:test: ",
    "{}-1  | ",
    "[{}] ",
    "#12 3.456 ",
    "{}\tRun tests\t2026-03-01T10:11:12.1234567Z ",
    "<{}> ",
    "{} >> ",
    "",
]


def cut(random, lines):
    """Any stretch of the lines that still shows a failure."""
    trouble = random.choice([index for index, line in enumerate(lines) if SHOWS_TROUBLE.search(line)])
    start = random.choice([0, trouble, random.randint(0, trouble)])
    return lines[start : random.choice([len(lines), trouble + 1, random.randint(trouble + 1, len(lines))])]


def follow(random, one, other):
    return one + other


def splice(random, one, other):
    at = random.randint(0, len(one))
    return one[:at] + other + one[at:]


def interleave(random, one, other):
    turns = [iter(one)] * len(one) + [iter(other)] * len(other)
    random.shuffle(turns)
    return list(map(next, turns))


def glue(random, one, other):
    """The second starts on a line that something left open."""
    return [*one, "waiting..." + other[0], *other[1:]]


@pytest.mark.parametrize("mix", [follow, splice, interleave, glue])
def test_failure_mixed_with_a_green_log_is_never_green(mix, rounds=400):
    for seed in range(rounds):
        chance = random.Random(seed)
        prefix = chance.choice(PREFIXES) if seed % 2 else ""
        red = [prefix.format("web") + line for line in cut(chance, chance.choice(RED))]
        prefix = chance.choice([prefix, ""])
        green = [prefix.format("api") + line for line in chance.choice(GREEN)]
        log = "\n".join(mix(chance, *chance.sample([red, green], 2))) + "\n"
        run = parse_run(log, chance.choice([None, 0]))
        assert run is None or run.verdict not in ("passed", "empty"), f"seed {seed}:\n{log}"
