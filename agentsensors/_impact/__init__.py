"""What a change of Python source leads to: the callers that it broke, and the tests that it can affect.

`check` is `ImpactCheck`. It asks `breaks`, which tells only what is sure.

`selection` is `affected_tests`, where a missed call is a missed test, so its graph holds whatever *may* run.
`mentions` reads what each definition refers to, `links` joins them, and `suite` finds the tests by pytest's
settings.
"""
