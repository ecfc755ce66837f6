"""The helpers of `TokenBudget`.

A call and its result come in. `sources` says what kind of text the result is, `clues` what the conversation
has pointed to, and `allowance` how much of the total is left. `shortener` gives the text for the model.
"""
