"""Score `affected_tests`: `python -m benchmarks.affected PROJECTS`, on Python 3.12.

  libraries  real regressions of one function in small libraries, beside pytest-testmon
  monorepo   the same libraries as the packages of one repository
  django     changes to functions of Django. The first use runs a third of its suite.

A selection is safe if it holds every test that the change breaks. Exits 1 if under 98% of ours are.
"""

import argparse
import statistics
import sys

from benchmarks.affected import django, libraries
from benchmarks.affected.measures import summary

_SAFE = 0.98


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("projects", choices=["libraries", "monorepo", "django"])
    projects = parser.parse_args().projects
    if projects == "libraries":
        pairs = list(libraries.alone())
        ours = [own for own, _ in pairs]
        print("pytest-testmon,", summary([theirs for _, theirs in pairs]))
    else:
        ours = list(libraries.together()) if projects == "monorepo" else django.changes()
    print("affected_tests,", summary(ours))
    return statistics.fmean(one.is_safe for one in ours) < _SAFE


if __name__ == "__main__":
    sys.exit(main())
