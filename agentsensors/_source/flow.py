"""Which statements of a function feed one of its statements."""

from agentsensors._source.facts import Facts, Step

_MAX_DISTANCE = 4


def names_read(step: Step) -> set[str]:
    """The variables that a step reads, spelled as in `Step.binds`."""
    return {name for use in step.uses for name in (use.path[0], ".".join(use.path[:2]))} - {"", "self"}


def feeders(facts: Facts, index: int) -> dict[int, int]:
    """The steps whose values or conditions decide a step, each with its distance. The step itself is at 0."""
    steps = facts.steps
    if not steps:
        return {}
    distances = {index: 0}
    if steps[index].kind == "with":  # as under pytest.raises, it is the block that misbehaved
        distances |= {inner: 0 for inner, step in enumerate(steps) if step.parent == index}
    queue = list(distances)
    for current in queue:
        step, distance = steps[current], distances[current]
        sources = [(step.parent, distance + (step.kind != "raise"))] if step.parent else []
        for name in sorted(names_read(step)):
            sources += [(source, distance + 1) for source in _binders(steps, name, current)]
        for source, further in sources:
            if source not in distances and further <= _MAX_DISTANCE:
                distances[source] = further
                queue.append(source)
    return distances


def _binders(steps: tuple[Step, ...], name: str, before: int) -> list[int]:
    """Earlier steps that set or alter `name`, back to one that surely replaces it."""
    found = []
    for index in range(before - 1, -1, -1):
        step = steps[index]
        if name in step.binds:
            found.append(index)
            if name not in names_read(step) and step.parent in (0, steps[before].parent):
                break
    return found
