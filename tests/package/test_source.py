import re
from pathlib import Path

import agentsensors


def test_no_pattern_repeats_a_group_possessively():
    """Before Python 3.11.5, as on Debian 12, `(...)*+` matches wrongly. An atomic group is safe."""
    sources = Path(agentsensors.__file__).parent.rglob("*.py")
    assert [path.name for path in sources if re.search(r"(?<!\\)\)[*+?]\+", path.read_text("utf-8"))] == []
