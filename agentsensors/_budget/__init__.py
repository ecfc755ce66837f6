"""`TokenBudget`, `RepeatFilter` and the tool `read_outline`.

`middleware` measures a result, and hands a long one to `shortener`. That asks `sources` what kind of text it
is, and picks the cut: `outlines` for source, `by_file` for a diff or a search, `data` for JSON, or `logs`.
"""
