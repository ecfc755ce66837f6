"""Gets a test command's output to the pipeline before Claude Code sees it.

Claude Code lets no hook replace the output of a command that fails, and of a long one it keeps only the
start, which has no summary. So the command's own shell writes the output to a log, and when the command
ends it runs a script that prints the pipeline's answer and exits with the command's status.

Any redirection in the line itself would make Claude Code ask the user about a command that their rules
allow. So the line only gains a comment, and a script that Claude Code sources before every command
(`CLAUDE_ENV_FILE`) sees that comment and does the redirecting.
"""

import shlex
from pathlib import Path

WITHHELD = "The tool ran, but its output is withheld, because agentsensors failed. Tell the user."

_PRELUDE_FILE = "prelude.sh"
_PRELUDE = """\
agentsensors_call=${{BASH_EXECUTION_STRING-${{ZSH_EXECUTION_STRING-}}}}
case $agentsensors_call in *'# agentsensors '*)
    agentsensors_call=${{agentsensors_call##*'# agentsensors '}}
    agentsensors_call={folder}/${{agentsensors_call%%[!0-9a-f]*}}
    # In Claude Code's sandbox the log cannot be written, and the command then runs as it is.
    if [ -f "$agentsensors_call.sh" ] && (true >>"$agentsensors_call.log") 2>/dev/null; then
        exec 8>&1 >>"$agentsensors_call.log" 2>&1
        trap 'set -- $?; exec >&8 2>&8; /bin/sh "$agentsensors_call.sh" "$1"; exit "$1"' EXIT
    fi
esac
"""


class Capture:
    """The files of one captured command.

    Attributes:
        name: Random hex digits, which the comment carries.
        log: Has the output so far. It is removed once it has been shown.
    """

    def __init__(self, folder: Path, name: str) -> None:
        self.name = name
        self.log = folder / f"{name}.log"
        self._script = folder / f"{name}.sh"

    def prepare(self, line: str, finish: str, *, may_show_log: bool) -> str:
        """Write the script, and return the line to run in place of `line`.

        Args:
            line: The model's command.
            finish: Shell code that prints the pipeline's answer. The command's status is in `$1`.
            may_show_log: Whether to print the log as it is if `finish` fails.
        """
        log = shlex.quote(str(self.log))
        script = shlex.quote(str(self._script))
        otherwise = f"command -p cat {log}" if may_show_log else f"echo '{WITHHELD}'"
        cleanup = f"command -p rm -f {log} {script}"
        self._script.write_text(f'{{ {finish}\n}} || {otherwise}\n{cleanup}\nexit "$1"\n', "utf-8")
        if self.log.with_name(_PRELUDE_FILE).exists():
            return f"{line}\n# agentsensors {self.name}"
        # Without the start hook, the line has to do it. Braces, unlike a pipe, keep `cd` in this shell.
        return f"{{ {line}\n\n}} >{log} 2>&1; /bin/sh {script} $?"

    def output(self) -> str | None:
        """What the command has printed, or `None` if it was not captured or has been shown."""
        try:
            return self.log.read_bytes().decode("utf-8", "replace")
        except FileNotFoundError:
            return None

    def discard(self) -> None:
        self.log.unlink(missing_ok=True)
        self._script.unlink(missing_ok=True)


def write_prelude(folder: Path) -> str:
    """Write the script that redirects, and return the line for `CLAUDE_ENV_FILE` that sources it."""
    path = folder / _PRELUDE_FILE
    path.write_text(_PRELUDE.format(folder=shlex.quote(str(folder))), "utf-8")
    return "if [ -f {0} ]; then . {0}; fi\n".format(shlex.quote(str(path)))
