"""Two processes and a real server, which the test starts on a socket in a folder of its own."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.recipes.pages import run_blocks

pytest.importorskip("langgraph.checkpoint.postgres")

PAGE = "postgres.md"
# Debian keeps the server's programs off the PATH.
PG_CTL = shutil.which("pg_ctl") or max(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"), default=None)


@pytest.fixture(scope="module")
def url():
    if PG_CTL is None:
        pytest.skip("PostgreSQL's server is not installed")
    user = "nobody" if os.geteuid() == 0 else None  # the server refuses to run as root
    with tempfile.TemporaryDirectory() as folder:

        def pg_ctl(*arguments):
            subprocess.run([PG_CTL, "-D", "data", *arguments], cwd=folder, user=user, check=True)

        if user:
            shutil.chown(folder, user)
        pg_ctl("init", "-o", "--username=test --auth=trust --encoding=UTF8 --locale=C --no-sync")
        pg_ctl("start", "-l", "log", "-o", f"-k {folder} -c listen_addresses= -c fsync=off")
        try:
            url = f"host={folder} port=5432 user=test dbname=postgres"
            run_blocks(PAGE, 0)["create_tables"](url)
            yield url
        finally:
            pg_ctl("stop", "-m", "immediate")


def test_a_second_process_keeps_the_plan_and_reads_back_the_first_ones_cut(url, scenario):
    def work_until(calls):
        command = [
            sys.executable,
            "-m",
            "tests.recipes.postgres_worker",
            url,
            scenario.root.parent,
            str(calls),
        ]
        env = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
        return json.loads(subprocess.run(command, env=env, stdout=subprocess.PIPE, check=True).stdout)

    assert len(work_until(6)) == 6  # the plan is the sixth call
    scenario.check(work_until(8))


def test_the_store_gives_back_any_text_exactly(url):
    names = run_blocks(PAGE, 0)
    with names["ConnectionPool"](url) as pool:
        store, text = names["PostgresOutputs"](pool), "nul \0, half a pair \ud83d, é\r\n"
        store.put("key", text)
        store.put("key", text)
        assert (store.get("key"), store.get("other")) == (text, None)
