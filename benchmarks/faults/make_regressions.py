"""Make cases from a project's history: `python -m benchmarks.faults.make_regressions NAME VERSION OLDER...`.

Each function whose code differs in an older release is put back to that text, and the tests are run. It is a
fault if any fails, and a harmless edit if none does. Up to twelve cases have one fault, and four have more.
"""

import argparse
import ast
import builtins
import random
import re
import resource
import shlex
import subprocess
from collections.abc import Iterator, Sequence

from agentsensors._source.files import is_test_path
from benchmarks.faults.cases import CASES, Checkout, Edit, write_cases
from benchmarks.faults.swapping import Function, functions, published
from benchmarks.support import CACHE

SINGLES = 12
SEVERAL = (2, 2, 3, 3)
HARMLESS = 6
MAX_TRIALS = 60


def candidates(checkout: Checkout, versions: Sequence[str], within: str) -> Iterator[Edit]:
    """Each distinct older text of each function, unless it names something that is no longer there."""
    seen = set()
    for version in versions:
        for name, older in published(checkout.project, version).items():
            file = f"src/{name}" if (checkout.root / "src" / name).exists() else name
            if not re.search(within, file) or is_test_path(file) or not (checkout.root / file).exists():
                continue
            source = (checkout.root / file).read_text(encoding="utf-8")
            known = {*re.findall(r"\w+", source), *vars(builtins)}
            present = functions(source)
            for function, old in functions(older).items():
                key = (file, function, _behaviour(old))
                is_other = function in present and _behaviour(present[function]) != key[2]
                if is_other and key not in seen and _free_names(old) <= known:
                    seen.add(key)
                    yield {"file": file, "function": function, "from": version}


def _behaviour(function: Function) -> str:
    """A function's code without its annotations and docstring."""
    copy = ast.parse(ast.unparse(function))
    for node in ast.walk(copy):
        if isinstance(node, Function):
            node.body = node.body[ast.get_docstring(node) is not None :]
            node.returns = None
        elif isinstance(node, ast.arg):
            node.annotation = None
    return ast.dump(copy)


def _free_names(function: Function) -> set[str]:
    names = [node for node in ast.walk(function) if isinstance(node, ast.Name)]
    bound = {node.id for node in names if not isinstance(node.ctx, ast.Load)}
    bound |= {node.arg for node in ast.walk(function) if isinstance(node, ast.arg)}
    return {node.id for node in names} - bound


def exit_code(checkout: Checkout, edits: list[Edit], arguments: Sequence[str]) -> int | None:
    """0 if the tests pass with the edits, and 1 if they load and one fails."""
    checkout.reset()
    checkout.apply(edits)
    try:
        done = checkout.pytest(["-xq", "--tb=no", *arguments], timeout=90)
    except subprocess.TimeoutExpired:
        return None
    return None if b"during collection" in done.stdout or b" error" in done.stdout[-80:] else done.returncode


def make(name: str, version: str, older: Sequence[str], arguments: Sequence[str], within: str) -> None:
    chance, checkout = random.Random(name), Checkout.of(name, version, CACHE / "making")
    edits = list(candidates(checkout, older, within))
    if exit_code(checkout, [], arguments) != 0:
        raise SystemExit(f"{name} {version} fails its own tests.")
    faults: dict[str, Edit] = {}
    harmless: dict[str, Edit] = {}
    for edit in chance.sample(edits, min(len(edits), MAX_TRIALS)):
        key = f"{edit['file']}:{edit['function']}"
        if key not in faults and (len(faults) < SINGLES or len(harmless) <= HARMLESS):
            outcomes: dict[int | None, dict[str, Edit]] = {0: harmless, 1: faults}
            outcomes.get(exit_code(checkout, [edit], arguments), {})[key] = edit
    if exit_code(checkout, list(harmless.values()), arguments) != 0:
        raise SystemExit(f"The harmless edits of {name} fail together.")
    groups = [[key] for key in faults][:SINGLES]
    groups += [chance.sample(list(faults), count) for count in SEVERAL if len(faults) > count]
    cases = []
    for number, keys in enumerate(groups):
        spare = [edit for key, edit in harmless.items() if key not in keys]
        beside = chance.sample(spare, min(len(spare), HARMLESS))
        cases.append(
            {"id": f"{name}-{number:02}", "faults": [faults[key] for key in keys], "harmless": beside}
        )
    if cases:
        header = {"project": name, "version": version, "arguments": arguments}
        write_cases(CASES / "regressions" / f"{name}.json", header, cases)
    print(f"{name}: {len(edits)} older texts, {len(faults)} faults, {len(harmless)} harmless", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name")
    parser.add_argument("version")
    parser.add_argument("older", nargs="+", help="earlier versions that have a wheel")
    parser.add_argument("--arguments", type=shlex.split, default=[], help="for pytest")
    parser.add_argument("--within", default="", help="a pattern for the files to change")
    resource.setrlimit(resource.RLIMIT_AS, (2**31, 2**31))  # old code may loop and allocate without end
    make(**vars(parser.parse_args()))
