"""Replay each project's recorded runs in order through one ProjectMemory, and check its briefings.

A run's id is `harness/project-number`. Each harness has its own machines, so its runs share a memory.

stumbles  calls whose output says that a command or a module is missing, in a project's second run or later
foretold  those whose missing name the run's briefing said was missing
facts     facts in those briefings whose command the run tried
false     those that the run's first try contradicted
"""

import argparse
import re
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from agentsensors import ProjectMemory
from benchmarks.replay.runs import Call, RecordedRun, conversation, read_runs

# The judge has patterns of its own, so that it does not share the memory's blind spots.
_MISSING = re.compile(r"No module named '?([\w.]+)|([\w.-]+): (?:command )?not found")
_CLAIMS = re.compile(r"`([^`]+)` failed: (?:No module named ')?([\w.-]+)|(?:Then|ran with) `([^`]+)`")
_PROGRAM = re.compile(r"(?:.* && )?(?:\w+=… )*(\S+(?: -m \S+)?)")


def command_of(call: Call) -> str:
    return str(call.args.get("command") or call.args.get("cmd") or "")


def missing_in(call: Call) -> set[str]:
    if call.kind in ("read", "diff") or not command_of(call):
        return set()
    return {"".join(names) for names in _MISSING.findall(call.text)}


def first_try(command: str, run: RecordedRun) -> Call | None:
    program = re.escape(_PROGRAM.findall(command)[0])
    starts = re.compile(rf"(?:^|[;&|\n])\s*(?:\w+=\S+ )*{program}(?!\S)")
    return next((call for call in run.calls if starts.search(command_of(call))), None)


def judge(briefing: str, run: RecordedRun) -> Iterator[tuple[str, str]]:
    """Each stumble and each fact that was tried, as the name of its count and a line that tells of it."""
    told = {name for _, name, _ in _CLAIMS.findall(briefing)}
    for call in run.calls:
        if missing := missing_in(call):
            yield "stumbles", ", ".join(sorted(missing))
            if missing & told:
                yield "foretold", ", ".join(sorted(missing))
    for fact in briefing.splitlines()[1:]:
        verdicts = []
        for failed, name, worked in _CLAIMS.findall(fact):
            if call := first_try(failed or worked, run):
                verdicts.append(name in missing_in(call) if failed else not missing_in(call))
        if verdicts:
            yield "facts", fact
        if not all(verdicts):
            yield "false", fact


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, help="the runs, as benchmarks/replay/runs.py describes them")
    parser.add_argument("--list", action="store_true", help="print each stumble and fact")
    options = parser.parse_args(arguments)
    counts: Counter[str] = Counter()
    memories: dict[str, ProjectMemory] = {}
    with tempfile.TemporaryDirectory() as folder:
        for run in read_runs(options.folder):
            project = run.id.rpartition("-")[0]
            if project in memories:
                counts["later runs"] += 1
                for name, line in judge(memories[project].briefing(), run):
                    counts[name] += 1
                    if options.list:
                        print(f"{run.id} {name}: {line}")
            memory = memories.setdefault(project, ProjectMemory(Path(folder, f"{len(memories)}.json")))
            _, answer = conversation(memory)
            for call in run.calls:
                answer(call)
    if not memories:
        parser.error(f"{options.folder} has no runs")
    print(
        *(f"{name} {counts[name]}" for name in ("later runs", "stumbles", "foretold", "facts", "false")),
        sep=", ",
    )


if __name__ == "__main__":
    main()
