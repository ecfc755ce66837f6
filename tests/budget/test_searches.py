import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agentsensors import estimate_tokens

GREP = {"command": "grep -rn rate ."}
PATHS = ["src/billing/fees.py", "src/v2-12-old/tax.py", "docs/release notes.md", "C:\\src\\é.ts", "Makefile"]


def hits(path, count):
    return "".join(f"{path}:{number}:    rate = table[{number}]\n" for number in range(1, count + 1))


def ungrouped(text):
    """The plain form of a grouped search, by the rule that a reader would follow."""
    lines, path = [], None
    for line in text.split("\n"):
        if line in PATHS or not line:
            path = line
        elif path and (hit := re.match(r"\d+([:-])", line)):
            lines.append(path + hit[1] + line)
        else:
            lines.append(line)
    return lines


def just_over(session, text, command=GREP["command"]):
    """What is shown of a search that is one token over its limit."""
    return session(text, per_result=estimate_tokens(text) - 1).text("bash", command=command)


def test_a_search_is_grouped_only_if_it_is_over_its_limit(session):
    text = hits(PATHS[0], 150)
    assert session(text, compact=True).text("bash", **GREP) == text
    assert just_over(session, text).splitlines()[:2] == [PATHS[0], "1:    rate = table[1]"]


@pytest.mark.parametrize("time", ["2024-01-01T12:{:02}:30", "[01/Jan/2024:12:{:02}:30", "I0101.12:{:02}:30"])
def test_the_times_of_a_log_are_no_files_name(session, time):
    lines = [f"{time.format(minute)} job {minute} done" for minute in range(60)]
    assert just_over(session, "\n".join(lines), "grep job logs/*").startswith(f"{lines[0]}\n{lines[1]}\n")


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    st.lists(
        st.tuples(
            st.sampled_from(PATHS[:4]),
            st.sampled_from(":-"),
            st.sampled_from(["", "x = 1\r", "see a.py:3: here", "  12:00", "--", "\tb-2-c"]),
            st.integers(4, 12),
        ),
        min_size=3,
        max_size=12,
    )
)
def test_grouping_loses_nothing(session, blocks):
    lines = [
        f"{path}{mark}{n}{mark}{text}" for path, mark, text, count in blocks for n in range(1, count + 1)
    ]
    assert ungrouped(just_over(session, "\n".join(lines))) == lines


def test_a_listing_is_grouped_by_folder(session):
    listing = "".join(
        f"./src/billing/{folder}/part_{n}.py\n" for folder in ("fees", "tax") for n in range(20)
    )
    lines = just_over(session, listing, "find . -name '*.py'").splitlines()
    assert lines[:2] == ["./src/billing/fees/", "  part_0.py"]
    assert lines[21:24] == ["", "./src/billing/tax/", "  part_0.py"]


@pytest.mark.parametrize("limit", [600, 1500])
def test_every_file_keeps_its_name_and_count_before_any_keeps_a_fifth_hit(session, limit):
    counts = {f"src/module_{number}.py": 400 if number == 0 else 6 for number in range(30)}
    text = session("".join(map(hits, counts, counts.values())), per_result=limit).text("bash", **GREP)
    assert estimate_tokens(text) <= limit
    headings = re.findall(r"^(\S+) \((?:(\d+) of )?(\d+)\)$", text, re.MULTILINE)
    assert {path: int(count) for path, _, count in headings} == counts
    shown = [int(kept) for _, kept, _ in headings if kept] or [0]
    assert max(shown) - min(shown) <= 1


def test_files_that_cannot_even_be_named_are_counted(session):
    text = session("".join(hits(f"src/m{n}.py", 2) for n in range(900)), per_result=300).text("bash", **GREP)
    named = len(re.findall(r"^src/", text, re.MULTILINE))
    assert f"[{2 * (900 - named):,} more in {900 - named} other places]" in text


def test_a_hit_in_a_minified_file_does_not_crowd_out_the_rest(session):
    found = f"Matches: 3\n\n\n\ndist/app.min.js:1:{'f(rate);' * 9000}\n{hits(PATHS[0], 2)}"
    text = session(found).text("bash", **GREP)
    assert "2:    rate = table[2]" in text and len(text) < 600


def test_the_output_of_a_program_is_never_taken_for_a_search(session):
    assert just_over(session, hits(PATHS[0], 30), "./report").startswith(hits(PATHS[0], 2))
