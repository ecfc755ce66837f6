import re

import pytest

from agentsensors import Pipeline, PlanLockGate, ToolCall
from agentsensors.testing import RecordingTool

CORE = "def go():\n    pass\n"
# The first file changes. Each file named `user` imports it, and no file named `other` does.
LAYOUTS = {
    "src": {
        "src/pkg/core.py": CORE,
        "src/pkg/__init__.py": "",
        "src/pkg/user1.py": "from .core import go",
        "src/pkg/sub/user2.py": "from .. import core",
        "scripts/user3.py": "import os, pkg.core as engine",
        "user4.py": "import pkg\npkg.core.go()",
        "user5.py": "from pkg.core \\\n    import go",
        "user6.py": "try: from pkg import (  # see (1)\n    core as engine,\n)\nexcept ImportError: pass",
        "other.py": "from elsewhere.core import go\nimport pkg",
    },
    "namespace": {
        "python/acme/pay/core.py": CORE,
        "python/acme/pay/user1.py": "from . import core",
        "python/acme/user2.py": "from acme.pay.core import go",
        "apps/user3.py": "from acme.pay import core",
        "apps/other.py": "from acme.ship import core",
    },
    "re-exports": {
        "impl/core.py": CORE,
        "impl/__init__.py": "",
        "user_api/__init__.py": "from impl.core import go as start",
        "user_compat.py": "from user_api import start",
        "user1.py": "from user_compat import start",
        "user2.py": "import user_api as api\napi.start()",
        "user3.py": "from user_api import *\nstart()",
        "other1.py": "from user_api import *\nimport user_api\nuser_api.stop()",
        "other2.py": "from threading import start",
    },
    "scripts": {
        "tools/helper.py": CORE,
        "tools/user1.py": "import helper",
        "jobs/user2.py": "import sys\nsys.path.append('tools')\nfrom helper import go",
        "ci/helper.py": CORE,
        "ci/other.py": "import helper",
    },
    "a standard name": {"tools/json.py": CORE, "jobs/other.py": "import json"},
    "a package": {
        "pkg/__init__.py": "VERSION = 1",
        "pkg/core.py": CORE,
        "pkg/user1.py": "from . import VERSION",
        "pkg/sub/user2.py": "from .. import VERSION",
        "user3.py": "import pkg",
        "other.py": "from pkg.core import go",
    },
    "the root is the package": {
        "core.py": CORE,
        "__init__.py": "",
        "user1.py": "from project.core import go",
        "user2.py": "from . import core",
    },
    "files that do not parse": {"core.py": "def go(:\n", "user.py": "import core\nprint 'old'"},
}


@pytest.mark.parametrize("files", LAYOUTS.values(), ids=LAYOUTS)
def test_importers_are_found_in_real_layouts(tmp_path, files):
    root = tmp_path / "project"
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    dispatch = Pipeline(PlanLockGate(root, max_importers=20)).wrap(RecordingTool())
    text = dispatch(ToolCall("submit_impact_plan", {"module_plan": {next(iter(files)): "edit"}})).text
    assert set(re.findall(r"- (\S+) imports", text)) == {name for name in files if "user" in name}
