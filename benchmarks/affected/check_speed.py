"""Time `ImpactCheck` on Django: `python -m benchmarks.affected.check_speed`. Exits 1 above 200 ms warm."""

import sys
from functools import partial

from agentsensors import LocalWorkspace
from agentsensors._impact.breaks import review
from benchmarks.support import CACHE, cpu_seconds, release

_MOST_SECONDS = 0.2
# By name: a file, some of its text, and what that was before the edit.
_EDITS = {
    "a body": ("django/utils/text.py", "value = str(value)", "value = repr(value)"),
    "a function": ("django/utils/text.py", "def slugify(value, ", "def slugify(value, extra=1, "),
    "a common function": ("django/urls/base.py", "def reverse(", "def reverse(extra, "),
    "a common method": ("django/db/models/query.py", "def filter(self, ", "def filter(self, extra, "),
    "a constructor": (
        "django/core/paginator.py",
        "def __init__(self, object_list",
        "def __init__(self, rows",
    ),
}


def main() -> bool:
    root = release("django", "5.2.7", CACHE / "trees-callers" / "django")
    slowest = 0.0
    for name, (file, new, old) in _EDITS.items():
        text = (root / file).read_text(encoding="utf-8")
        assert new in text
        check = partial(review, LocalWorkspace(root), {file: text.replace(new, old)}, [])
        first, warm = cpu_seconds(check, repeats=1), cpu_seconds(check)
        print(f"{name}: {first * 1000:.0f} ms at first, {warm * 1000:.0f} ms warm")
        slowest = max(slowest, warm)
    return slowest > _MOST_SECONDS


if __name__ == "__main__":
    sys.exit(main())
