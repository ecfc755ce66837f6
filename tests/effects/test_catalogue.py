import pytest

from agentsensors import Action, Catalogue, ToolCall, ToolRule
from agentsensors._effects.effects import effects_of

ENVELOPE = """*** Begin Patch
*** Add File: a.py
+*** Add File: not.py
*** Update File: b c.py\r
*** Move to: d.py
*** Delete File: e.py
*** End Patch"""
DIFF = r"""diff --git a/a.py b/a.py
--- a/a.py	2026-01-01
+++ b/a.py
diff --git a/old.py b/new.py
rename from old.py
rename to new.py
diff --git a/run.sh b/run.sh
new mode 100755
--- /dev/null
+++ "b/caf\303\251.py"
"""
EDITOR = "str_replace_based_edit_tool"


def classify(name, args, **declared):
    return Catalogue(**declared).classify(ToolCall(name, args))


@pytest.mark.parametrize(
    ("kind", "names"),
    [
        (
            "read",
            "Read read_file read_many_files read_text_file read_media_file read_multiple_files read_files",
        ),
        (
            "search",
            "Grep Glob grep_search glob list_directory ls grep file_search glob_search search_codebase",
        ),
        (
            "search",
            "list_directory_with_sizes directory_tree search_files get_file_info list_allowed_directories",
        ),
        (
            "write",
            "Write Edit NotebookEdit apply_patch write_file replace edit_file delete file_delete editor",
        ),
        ("write", "copy_file move_file create_directory mcp__fs__write_file"),
        (
            "shell",
            "Bash exec_command shell_command shell run_shell_command execute terminal bash run_commands",
        ),
        ("agent", "Agent Task task invoke_agent"),
        ("bookkeeping", "TodoWrite write_todos update_plan AskUserQuestion ask_user read_output write_stdin"),
        ("unknown", "deploy mcp__fs__deploy mcp__"),
    ],
)
def test_popular_tools_are_known(kind, names):
    assert {name for name in names.split() if classify(name, {}).kind != kind} == set()


@pytest.mark.parametrize(
    ("name", "args", "kind", "paths"),
    [
        ("Read", {"file_path": "a", "offset": 3}, "read", ["a"]),
        ("Read", {"file_path": "[id].tsx"}, "read", ["[id].tsx"]),
        ("read_files", {"files": [{"path": "a", "start_line": 1}, {"path": "b"}]}, "read", ["a", "b"]),
        ("NotebookEdit", {"notebook_path": "a"}, "write", ["a"]),
        ("edit_file", {"path": "a", "edits": [{"oldText": "x"}]}, "write", ["a"]),
        ("edit_file", {"path": "a", "edits": [], "dryRun": True}, "search", []),
        ("edit_file", {"file_path": "a", "dryRun": True}, "write", ["a"]),
        ("apply_batch_patch", {"edits": '[{"path": "a"}]'}, "write", ["a"]),
        ("move_file", {"source_path": "a", "destination_path": "b"}, "write", ["a", "b"]),
        ("copy_file", {"source_path": "a", "destination_path": "b"}, "write", ["b"]),
        (EDITOR, {"command": "view", "path": "a"}, "read", ["a"]),
        (EDITOR, {"command": "insert", "path": "a"}, "write", ["a"]),
        (EDITOR, {"command": "rename", "path": "a", "new_path": "b"}, "write", ["a", "b"]),
        ("apply_patch", {"input": ENVELOPE}, "write", ["a.py", "b c.py", "d.py", "e.py"]),
        ("apply_patch", {"patch": DIFF}, "write", ["a.py", "new.py", "old.py", "run.sh", "café.py"]),
        ("apply_patch", {"operation": {"type": "delete_file", "path": "a"}}, "write", ["a"]),
        ("write_stdin", {"session_id": 1, "chars": "rm a\n"}, "unknown", []),
        ("bash", {"restart": True}, "bookkeeping", []),
        ("Write", {"file_path": None, "paths": [3]}, "write", []),
    ],
)
def test_arguments_settle_kind_and_paths(name, args, kind, paths):
    assert classify(name, args) == Action(kind, paths=paths)


@pytest.mark.parametrize(
    ("name", "args", "commands"),
    [
        ("shell", {"command": ["bash", "-lc", "ls; pwd"]}, ["bash -lc 'ls; pwd'"]),
        ("shell", {"command": "ls; pwd"}, ["ls; pwd"]),
        ("terminal", {"commands": ["ls", "pwd"]}, ["ls", "pwd"]),
        ("bash", {"command": "ls", "restart": True}, ["ls"]),
    ],
)
def test_a_list_is_one_command_or_several(name, args, commands):
    assert classify(name, args) == Action("shell", commands=commands)


def test_declared_tools_come_first():
    tools = {"Read": "write", "save": ToolRule("write", paths="to"), "mcp__db__execute": "search"}
    assert classify("Read", {}, tools=tools).kind == "write"
    assert classify("mcp__fs__save", {"to": "a", "path": "b"}, tools=tools).paths == ("a",)
    assert classify("mcp__db__execute", {}, tools=tools).kind == "search"


@pytest.mark.parametrize(
    ("declared", "message"),
    [
        ({"tools": {"x": "reads"}}, "'x'"),
        ({"programs": {"x": "shell"}}, "'x'"),
        ({"programs": {" ": "read"}}, "blank"),
    ],
)
def test_a_bad_declaration_names_the_entry(declared, message):
    with pytest.raises(ValueError, match=message):
        Catalogue(**declared)


@pytest.mark.parametrize(
    ("line", "looks", "shows"),
    [
        ("cat a.py", True, True),
        ("cd src && sed -n 1,9p $f.py", False, False),
        ("ls; tail run.log", True, True),
        ("git show HEAD:a.py", True, True),
        ("view a.py", True, True),
        ("git diff", True, False),
        ("cat a.py | grep FAILED", True, False),
        ("pytest | tail", False, False),
        ("cat a.py; pytest", False, False),
        ("pytest > log; cat log", False, False),
        ("./check.sh", False, False),
        ("cat 'a", False, False),
    ],
)
def test_what_the_sensors_learn_of_a_line(line, looks, shows):
    effects = effects_of(ToolCall("bash", {"command": line}), Catalogue(programs={"view": "read"}))
    assert (effects.is_read_only, effects.is_read_only and bool(effects.reads)) == (looks, shows)


def test_what_the_sensors_learn_of_other_calls():
    kinds = ["read", "search", "bookkeeping", "write", "shell", "test", "agent", "unknown"]
    catalogue = Catalogue(tools=dict(zip(kinds, kinds, strict=True)))
    assert [kind for kind in kinds if effects_of(ToolCall(kind), catalogue).is_read_only] == kinds[:3]


@pytest.mark.parametrize(
    ("line", "writes", "opaque"),
    [
        ("echo x > uv.lock", ["uv.lock"], False),
        ("cd src && sed -i s/a/b/ a.py", ["src/a.py"], False),
        ("cp a.py b.py lib/", ["lib/a.py", "lib/b.py"], False),
        ("git checkout a.py", ["a.py"], False),
        ("yq -i .a=1 a.yml", ["a.yml"], False),
        ("ruff check --fix a.py", ["a.py"], False),
        ("rm *.log", ["*.log"], False),
        ("ruff format", [], True),
        ("rm $file", [], True),
        ("git apply a.diff", [], True),
        ("python fix.py > log", ["log"], True),
        ("rm a.py; ./fix.sh", ["a.py"], True),
        ("pytest > log", ["log"], False),
    ],
)
def test_a_line_is_opaque_only_if_it_may_write_more_than_it_names(line, writes, opaque):
    effects = effects_of(ToolCall("bash", {"command": line}), Catalogue())
    assert (list(effects.writes), effects.opaque) == (writes, opaque)


@pytest.mark.parametrize(
    ("line", "picks"),
    [
        ("go test ./... | grep ^ok", True),
        ("pytest 2>&1 | tee log | tail -50 | sort", True),
        ("bash -lc '(cd a; timeout 9 make) | env LC_ALL=C sed s/a/b/'", True),
        ("./check.sh | while read line; do echo $line; done", True),
        ("for a in b c; do pytest $a; done | wc -l", True),
        ("pytest > log 2>&1; grep FAIL log", True),
        ("pytest > log; wc -l log; tail log", False),
        ("pytest 2>&1 | tee log | tail -30", False),
        ("pytest | agentsensors filter", False),
        ("cat x | grep y; pytest", False),
        ("pytest; git diff | grep y", False),
        ("./tests.sh | xargs pytest", False),
    ],
)
def test_a_line_tells_whether_lines_are_picked_from_a_log(line, picks):
    assert effects_of(ToolCall("bash", {"command": line}), Catalogue()).picks_lines == picks
