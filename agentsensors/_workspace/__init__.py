"""Access to the project's files. Paths go in; bytes, listings and git's output come out.

`protocol` is the contract. `local` keeps it with system calls, and `shell` with scripts that `channel`
carries to another machine.
"""
