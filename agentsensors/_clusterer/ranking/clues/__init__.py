"""The clues. Each is a function from the suspects to the signs that it finds, and has one fitted weight."""

from agentsensors._clusterer.ranking.clues import code, coverage, edits, reach, stack, text
from agentsensors._clusterer.ranking.clues.clue import Clue

CLUES = [
    found
    for module in (stack, reach, coverage, text, edits, code)
    for found in vars(module).values()
    if isinstance(found, Clue)
]
