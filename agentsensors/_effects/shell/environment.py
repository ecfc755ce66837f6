"""Which variables a line may set without changing what its programs do."""

import re

_HARMLESS = re.compile(
    r"PYTHONPATH|NODE_PATH|MYPYPATH|(?:NODE|APP|RAILS|RACK|FLASK|DJANGO|MIX)_ENV|GIT_OPTIONAL_LOCKS"
    r"|GIT_TERMINAL_PROMPT|GIT_CONFIG_NOSYSTEM|CARGO_TERM_COLOR|PYTEST_DISABLE_PLUGIN_AUTOLOAD"
)
# Each picks the program that runs, loads code, adds options, or names a file to write.
_POWERFUL = re.compile(
    r"^(?:LD_|DYLD_|GIT_|BASH|ZDOTDIR|XDG_|LESS|PERL|RUBY|CARGO_|RUSTC|RUSTDOC|UV_|PIP_|MAKE|COVERAGE|INSTA_"
    r"|PYTEST_|TOX|(?i:npm_config)|YARN_|PS\d|PROMPT|POSIXLY|GLOBIGNORE|RUFF_|JAVA_|_JAVA|NODE_V8)"
    r"|^(?:IFS|HOME|PWD|SHELL|CC|CXX|VISUAL|BROWSER|TAPE|GZIP|BZIP2?|UNZIP|ZIPINFO|MORE"
    r"|PYTHON(?:HOME|STARTUP|INSPECT|BREAKPOINT|USERBASE|PYCACHEPREFIX))$"
    r"|(?:^|_|CD|EXEC|CLASS)(?<!FILE_)PATH$|ENV$|OPTS?$|OPTIONS$|FLAGS$|PAGER$|EDITOR$|COMMAND$|LOGFILE$"
    r"|HISTFILE|CONFIG_(?:FILE|DIR)|UPDATE|SNAPSHOT|OVERWRITE|BLESS|REGEN|GOLDEN|RECORD"
)


def is_harmless(name: str, value: str) -> bool:
    if name.endswith("PAGER"):
        return value in ("", "cat")
    if name == "NODE_OPTIONS":
        return bool(
            re.fullmatch(r"(?:--(?:experimental-[\w-]+|max-old-space-size=\d+|no-warnings) ?)*", value)
        )
    return name.isidentifier() and (bool(_HARMLESS.fullmatch(name)) or not _POWERFUL.search(name))
