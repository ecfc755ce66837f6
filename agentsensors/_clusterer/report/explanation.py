"""Puts a ranked cause into places and words."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Iterator

from agentsensors._clusterer.cluster import Cluster, Location, qualified
from agentsensors._clusterer.evidence.symptoms import Symptom
from agentsensors._clusterer.evidence.tracebacks import crash_frame
from agentsensors._clusterer.evidence.wording import headline
from agentsensors._clusterer.ranking.clues.clue import PRIOR
from agentsensors._clusterer.ranking.clues.edits import edited_data
from agentsensors._clusterer.ranking.clues.stack import raises
from agentsensors._clusterer.ranking.scores import Scorer
from agentsensors._clusterer.ranking.search import LIKELY, Cause
from agentsensors._clusterer.ranking.suspects import Suspect
from agentsensors._runs.model import Failure
from agentsensors._source.calls import Message
from agentsensors._source.flow import feeders
from agentsensors._source.outline import Definition

_MAX_LOCATIONS = 5
_WORTH_NAMING = 0.002
_MAX_REASONS = 2
_RIVALS_COMPARED = 10
_MAX_BROKEN_USERS = 2


class Explanation:
    """One cause, with the scores that it was chosen by."""

    def __init__(self, scorer: Scorer, cause: Cause) -> None:
        self._scorer = scorer
        self._context = scorer.suspects.context
        self._ranked = [(scorer.suspects.all[number], chance) for number, chance in cause.suspects]
        self._mask = sum(1 << index for index in cause.symptoms)
        self.root, self._chance = self._ranked[0]
        # The first failure is the report's example, and one that raises in the root tells the most.
        self._symptoms = sorted(
            (self._context.symptoms[index] for index in cause.symptoms),
            key=lambda one: (not self._raises_in_root(one.example), -len(one.failures)),
        )

    def cluster(self) -> Cluster:
        named = [self.root, *(one for one, chance in self._ranked[1:] if _is_worth_naming(one, chance))]
        locations = [place for suspect in named[:_MAX_LOCATIONS] for place in self._locations(suspect)]
        failures = tuple(failure for symptom in self._symptoms for failure in symptom.failures)
        # The chances were fitted on failures with tracebacks, and do not hold without any.
        is_likely = self._chance >= LIKELY and any(symptom.stack for symptom in self._symptoms)
        return Cluster(
            "",
            failures,
            tuple(dict.fromkeys(locations))[:_MAX_LOCATIONS],
            evidence=f"{'likely' if is_likely else 'a guess'}: {'; '.join(self._reasons(failures))}",
            confidence="likely" if is_likely else "guess",
            notes=tuple(self._broken_users())[:_MAX_BROKEN_USERS],
        )

    def _reasons(self, failures: tuple[Failure, ...]) -> list[str]:
        """The clues that put the root furthest ahead of its nearest rivals."""
        own = self._scorer.terms(self.root, self._mask)
        rivals = [self._scorer.terms(one, self._mask) for one, _ in self._ranked[1:_RIVALS_COMPARED]] or [{}]
        lead: dict[str, float] = defaultdict(float)
        for clue, term in own.items():
            lead[clue.reason] += term - statistics.fmean(terms.get(clue, 0) for terms in rivals)
        # The ranking saw one failure of each symptom, but a count must hold for all of them.
        wording = {raises.reason: _raising(sum(map(self._raises_in_root, failures)), len(failures))}
        ahead = [wording.get(one, one) for one in sorted(lead, key=lambda one: -lead[one]) if lead[one] > 0]
        return list(filter(None, ahead))[:_MAX_REASONS] or ["no other suspect fits better"]

    def _raises_in_root(self, failure: Failure) -> bool:
        frame, root = crash_frame(failure, self._context.paths), self.root.function
        return frame is not None and frame.file == root.file and root.start <= frame.line <= root.end

    def _broken_users(self) -> Iterator[str]:
        """Code that was not edited, and that raises on what it got from an edit: a caller left behind."""
        edits, seen = self._context.edits, set()
        for symptom in self._symptoms:
            if (crash := symptom.crash) and crash.definition not in edits and crash.definition not in seen:
                for edited in self._edits_feeding(symptom)[:1]:
                    seen.add(crash.definition)
                    user, used = self._at(*crash), self._at(edited, edits[edited].lines[0])
                    yield (
                        f"{user.symbol} {user.file}:{user.line} was not edited, "
                        f"but fails on its use of the edited {used.symbol} {used.file}:{used.line}"
                    )

    def _edits_feeding(self, symptom: Symptom) -> list[Definition]:
        """The edited functions that feed the line that raises, if they or that line are the root."""
        context, crash = self._context, symptom.crash
        if crash is None:
            return []
        steps = feeders(context.names.facts(crash.definition), context.step_at(crash))
        links = [target for step in steps for target in context.graph.step_links(crash.definition)[step]]
        methods = {target.name for target in links if isinstance(target, Message)}

        def feeds(one: Definition) -> bool:
            if one.owner and one not in links:
                return one.owner in links if one.short_name == "__init__" else one.short_name in methods
            return one in links

        return [one for one in context.edits if self.root.function in (one, crash.definition) and feeds(one)]

    def _locations(self, suspect: Suspect) -> list[Location]:
        """The function's suspect line, after that of any edited variable that makes it suspect."""
        function, edits = suspect.function, self._context.edits
        data = [] if function in edits else edited_data(self._context, function)
        places = [*((one, edits[one].lines[0]) for one in data), (function, self._line(suspect))]
        return [self._at(*place) for place in places]

    def _at(self, definition: Definition, line: int) -> Location:
        line = min(max(line, definition.line), definition.end)
        code = self._context.names.files.text(definition.file).split("\n", line)[line - 1].strip()
        return Location(definition.file, line, qualified(definition.file, definition.name), code=code)

    def _line(self, suspect: Suspect) -> int:
        """The line to show: an edited one, else one that a clue points at, else the one that decides."""
        function = suspect.function
        signs = [sign for _, sign in self._scorer.signs[suspect] if sign.line and sign.symptoms & self._mask]
        # What is odd about the code itself points at a line better than a frame does.
        votes = Counter(sign.line for sign in [one for one in signs if one.symptoms == PRIOR] or signs)
        if edit := self._context.edits.get(function):
            return max(edit.lines, key=lambda line: (votes[line], line in suspect.lines))
        if votes:
            return votes.most_common(1)[0][0]
        if f"{function.short_name}() " in headline(self._symptoms[0].example):
            return function.line  # the call does not fit its signature
        steps = self._context.names.facts(function).steps[1:]
        ran = [step for step in steps if not suspect.lines or function.start + step.offset in suspect.lines]
        decisive = [step for step in ran if step.kind in ("branch", "return")] or ran
        if len(decisive) == 1 or (decisive and suspect.lines):
            return function.start + decisive[0].offset
        return suspect.lines[0] if suspect.lines else function.line


def _is_worth_naming(suspect: Suspect, chance: float) -> bool:
    """That only failing tests ran some lines is a fact, whatever the ranking makes of it."""
    return chance >= _WORTH_NAMING or (suspect.block is not None and not suspect.block.passed)


def _raising(count: int, total: int) -> str:
    if count == total:
        return "all raise here" if total > 1 else "it raises here"
    return f"{count} of them raise{'s' * (count == 1)} here" if count else ""
