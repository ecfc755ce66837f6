import argparse
import ast
import dataclasses
import inspect
import re
import textwrap

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agentsensors import estimate_tokens

STEPS = "".join(f"    total = combine(total, NAME_{step}, {step * 31})\n" for step in range(14))
NAMES = [f"fee_{letter}{other}" for letter in "abcd" for other in "vwxyz"]
SOURCE = "".join(
    f'def {name}(total):\n    """Work out {name}.\n\n    More.\n    """\n'
    f"{STEPS.replace('NAME', name.upper())}\n\n"
    for name in NAMES
)
GAP = re.compile(r"\[lines (\d+)-(\d+) cut(?:: (\d+)-(\d+) of the output)?\]")
GUTTERS = ["{1}", "{0:6}\t{1}", "{0:6}→{1}", "{0} | {1}", "L{0}:{1}"]


def body(name):
    return STEPS.replace("NAME", name.upper())


def with_gutter(source, gutter, first=1):
    return "".join(gutter.format(*pair) + "\n" for pair in enumerate(source.split("\n")[:-1], first))


def test_a_long_file_becomes_its_interface(session):
    text = session(SOURCE, per_result=1000).text("read_file", path="fees.py")
    assert text.startswith(
        'def fee_av(total):\n    """Work out fee_av.\n[lines 3-21 cut]\ndef fee_aw(total):\n'
    )
    assert all(f"def {name}(total):" in text for name in NAMES) and "combine" not in text
    assert "The file is intact." in text


def test_a_merge_conflict_stays(session):
    conflict = "<<<<<<< HEAD\n    total = 1\n=======\n    total = 2\n>>>>>>> theirs\n"
    source = SOURCE.replace(body("fee_cx"), body("fee_cx") + conflict)
    assert conflict in session(source, per_result=1200).text("read_file", path="fees.py")


def test_a_range_that_fits_is_never_outlined(session):
    part = with_gutter(SOURCE, GUTTERS[1])[:3000]
    assert session(part, per_result=1500).text("read_file", path="fees.py", offset=1, limit=70) == part


def test_a_gap_in_a_range_gives_the_files_numbers_and_those_to_read_back(session):
    text = session(with_gutter(SOURCE, GUTTERS[1], 501), per_result=1500).text("read_file", path="fees.py")
    assert "[lines 503-521 cut: 3-21 of the output]" in text


def test_a_file_just_over_the_limit_keeps_most_of_its_bodies(session):
    text = session(SOURCE, per_result=estimate_tokens(SOURCE) - 50).text("read_file", path="fees.py")
    assert sum(body(name) in text for name in NAMES) >= 18


@pytest.mark.parametrize("module", [argparse, dataclasses, textwrap], ids=lambda module: module.__name__)
def test_every_definition_that_python_finds_is_in_the_outline(session, module):
    source = inspect.getsource(module)
    top = ast.parse(source).body
    nodes = [*top, *(node for owner in top if isinstance(owner, ast.ClassDef) for node in owner.body)]
    wanted = {node.lineno for node in nodes if isinstance(node, ast.FunctionDef | ast.ClassDef)}
    read = with_gutter(source, GUTTERS[1])
    text = session(read, per_result=estimate_tokens(read) // 3).text("read_file", path="module.py")
    assert wanted <= set(map(int, re.findall(r"^ *(\d+)\t", text, re.MULTILINE)))


def test_python_goes_by_syntax_and_not_by_indentation(session):
    query = '    query = """\nSELECT 1\ndef not_a_function():\n"""\n# at the margin\n'
    source = SOURCE.replace(
        "    total = combine(total, FEE_CX_5", query + "    total = combine(total, FEE_CX_5"
    )
    text = session(source, per_result=1000).text("read_file", path="fees.py")
    assert not re.search("SELECT|not_a_function|margin|FEE_CX", text)


@pytest.mark.parametrize(
    ("path", "opening", "signature", "closing"),
    [
        ("fees.go", "package fees\n", "func (t *Table) NAME(total int) error {", "}"),
        ("fees.rs", "impl Table {\n", "  pub fn NAME(&self) -> u32 {", "  }"),
        ("Fees.java", "public class Fees {\n", "  int NAME(int total,\n      int rate) {", "  }"),
        ("fees.ts", "", "export const NAME = (total: number) => {", "};"),
        ("fees.ts", "", "function NAME(fee: {\n  rate: number;\n}, days: number): NAME {", "}"),
        ("fees.ts", "", "function NAME({\n  rate,\n}: Fee): Promise<{\n  NAME: number;\n}> {", "}"),
        ("fees.js", "", 'it("NAME", async () => {', "});"),
        ("fees.go", "", "func NAME(fee struct {\n\trate int\n}) (int, error) {", "}"),
        ("fees.c", "#include <stdio.h>\n", "static int NAME(int total)\n{", "}"),
        ("fees.rb", "module Fees\n", "  def NAME(total)", "  end"),
        ("fees.md", "# Fees\n", "## NAME", ""),
    ],
)
def test_other_languages_keep_their_signatures(session, path, opening, signature, closing):
    signatures = [signature.replace("NAME", name) for name in NAMES]
    source = opening + "".join(f"{one}\n{STEPS}{closing}\n\n" for one in signatures)
    text = session(source, per_result=1100).text("bash", command=f"cat {path}")
    assert all(one in text for one in signatures) and "combine" not in text


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    st.lists(st.tuples(st.integers(0, 400), st.sampled_from(['"""', "(", "}", "\\", "\f", "é", "`", "9:"]))),
    st.sampled_from(GUTTERS),
    st.sampled_from([1, 995]),
    st.sampled_from(["fees.py", "fees.go"]),
    st.sampled_from(["\n", "\r\n"]),
    st.integers(300, 3000),
)
def test_what_is_shown_is_verbatim_and_the_gaps_read_back_exactly(
    session, noise, gutter, first, path, end, limit
):
    lines = SOURCE.split("\n")
    for at, text in noise:
        lines[at] += text
    read = with_gutter("\n".join(lines), gutter, first).replace("\n", end)
    talk = session(read, per_result=limit)
    text = talk.text("read_file", path=path)
    assert estimate_tokens(text) <= limit
    rebuilt = ""
    for line in text.split("\n")[:-1]:
        if gap := GAP.fullmatch(line):
            start, stop = int(gap[3] or gap[1]), int(gap[4] or gap[2])
            rebuilt += "".join(talk.pages(talk.handle(text), start_line=start, end_line=stop))
        else:
            rebuilt += f"{line}\n"
    assert rebuilt == read if "Outline" in text else read.startswith(rebuilt.removesuffix("\n"))
