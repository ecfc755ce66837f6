"""Make cases by mutating a project: `python -m benchmarks.faults.make_mutations NAME==VERSION`.

A mutant is kept if it fails at least five tests. Twelve cases have one fault, four have two, four three.
"""

import argparse
import ast
import random
import re
import resource
import subprocess
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from agentsensors._source.files import is_test_path
from benchmarks.faults.cases import CASES, Checkout, Edit, write_cases
from benchmarks.support import CACHE

FAULTS_PER_CASE = [1] * 12 + [2] * 4 + [3] * 4
COMPARISONS = {
    "==": "!=",
    "!=": "==",
    "<": ">=",
    "<=": "<",
    ">": "<=",
    ">=": ">",
    "is": "is not",
    "in": "not in",
}
COMPARISONS |= {"is not": "is", "not in": "in"}


def mutations(node: ast.AST, names: list[str], chance: random.Random) -> Iterator[tuple[str, str]]:
    """Each kind of fault that fits a node, with the node's new text."""
    show = ast.unparse
    match node:
        case ast.Compare(left=left, comparators=[right]):
            operator = show(ast.Compare(ast.Name("a"), node.ops, [ast.Name("b")]))[2:-2]
            yield "comparison", f"({show(left)}) {COMPARISONS[operator]} ({show(right)})"
        case ast.BoolOp(op=operator, values=values):
            yield (
                "and-or",
                f"({show(ast.BoolOp(ast.Or() if isinstance(operator, ast.And) else ast.And(), values))})",
            )
        case ast.UnaryOp(op=ast.Not(), operand=operand):
            yield "negation", f"({show(operand)})"
        case ast.Call(func=function, args=[first, second, *rest], keywords=keywords):
            yield "swapped-arguments", show(ast.Call(function, [second, first, *rest], keywords))
        case ast.Attribute(ctx=ast.Load()):
            yield "wrong-name", f"{show(node)}s"
        case ast.Name(ctx=ast.Load(), id=name) if name in names and len(names) > 1:
            yield "wrong-variable", chance.choice([other for other in names if other != name])
        case ast.BinOp(left=left, op=ast.Add() | ast.Mult(), right=right):
            yield "arithmetic", f"({show(ast.BinOp(left, ast.Sub(), right))})"
        case _:
            yield from literal_and_statement_mutations(node)


def literal_and_statement_mutations(node: ast.AST) -> Iterator[tuple[str, str]]:
    match node:
        case ast.Constant(value=bool(value)):
            yield "constant", repr(not value)
        case ast.Constant(value=int(value)):
            yield "off-by-one", repr(value + 1)
        case ast.Constant(value=str(value)):
            yield "string", repr(value + "_")
        case ast.Return(value=ast.expr() as value):
            yield "lost-return", ast.unparse(value)
            yield "harmless", f"return ({ast.unparse(value)}) if True else None"
        case ast.Expr(value=ast.Call()) | ast.AugAssign() | ast.Assign(targets=[ast.Attribute()]):
            yield "lost-statement", "pass"


def candidates(tree: Path, chance: random.Random) -> dict[str, list[Edit]]:
    """Every possible edit of the project's own functions, by kind."""
    edits = defaultdict(list)
    for path in sorted(tree.rglob("*.py")):
        file = path.relative_to(tree).as_posix()
        if is_test_path(file) or re.search(r"/test/|^(docs?|examples?|bench\w*)/|^setup\.py", file):
            continue
        pending: list[tuple[ast.AST, ast.FunctionDef | None]] = [(ast.parse(path.read_bytes()), None)]
        for node, function in pending:
            if isinstance(node, ast.FunctionDef):
                pending += [(child, node) for child in node.body[ast.get_docstring(node) is not None :]]
            elif not isinstance(node, ast.JoinedStr):
                pending += [(child, function) for child in ast.iter_child_nodes(node)]
            if function and isinstance(node, ast.expr | ast.stmt) and node.lineno == node.end_lineno:
                names = [one.arg for one in function.args.args if one.arg not in ("self", "cls")]
                where = {
                    "file": file,
                    "line": node.lineno,
                    "start": node.col_offset,
                    "end": node.end_col_offset,
                }
                owner = {"function": function.name, "span": [function.lineno, function.end_lineno]}
                for kind, new in mutations(node, names, chance):
                    edits[kind].append({**where, "new": new, "kind": kind, **owner})
    return edits


def fails_five(checkout: Checkout, edits: list[Edit]) -> bool:
    checkout.reset()
    checkout.apply(edits)
    try:
        done = checkout.pytest(["-q", "--tb=no"], timeout=12)
    except subprocess.TimeoutExpired:
        return False
    counts = re.findall(rb"(\d+) (?:failed|error)", done.stdout[-200:])
    return done.returncode == 1 and sum(map(int, counts)) >= 5


def make(name: str, version: str) -> None:
    chance = random.Random(name)
    checkout = Checkout.of(name, version, CACHE / "making")
    edits = candidates(checkout.root, chance)
    harmless = edits.pop("harmless")
    faults: list[Edit] = []
    for _ in range(120):
        fault = chance.choice(edits[chance.choice(sorted(edits))])
        if len(faults) < 22 and fault not in faults and fails_five(checkout, [fault]):
            faults.append(fault)
    cases = []
    for number, count in enumerate(FAULTS_PER_CASE):
        chosen = faults[number : number + 1] if count == 1 else chance.sample(faults, count)
        spans = {(fault["file"], *fault["span"]) for fault in chosen}
        if len(spans) == count and (count == 1 or fails_five(checkout, chosen)):
            others = {(one["file"], *one["span"]): one for one in harmless}
            spare = [one for span, one in others.items() if span not in spans]
            case = {"id": f"{name}-{number:02}", "faults": chosen, "harmless": chance.sample(spare, 6)}
            cases.append({**case, "faults_committed": number % 4 == 3})
    write_cases(CASES / "mutations" / f"{name}.json", {"project": name, "version": version}, cases)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("releases", nargs="+", metavar="NAME==VERSION")
    resource.setrlimit(resource.RLIMIT_AS, (2**31, 2**31))  # a mutant may loop and allocate without end
    for requirement in parser.parse_args().releases:
        make(*requirement.split("=="))
