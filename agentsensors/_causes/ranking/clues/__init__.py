"""Each module turns one kind of evidence into clues, whose weights are fitted."""
