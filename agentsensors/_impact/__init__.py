"""Changed files go in, and the tests that can be affected come out. No test is run, and nothing is written.

The graph that ranks root causes keeps only the calls that it is fairly sure of, and reads only what is near
a failure. Here a missed call is a missed test. So this graph holds whatever *may* run, in the whole project,
and is built with `ast` alone, for speed.

`mentions` and `units` read a file. `scopes` says what its names mean, and `links` joins all files into the
graph of `reach`. `suite` finds the tests by pytest's `settings`, and `project` holds all of that. `changes`
says where in it a changed file leads, and `selection` makes the answer.
"""
