"""Notes the lines of a project's code as they first run."""

import sys
import threading
from collections.abc import Callable
from types import CodeType, FrameType
from typing import Any, TypeAlias

Line: TypeAlias = tuple[int, int]
"""The id of a code object, and a line in it. Code objects are slow to hash, and equal across files."""

# The ids that sys.monitoring leaves to tools other than debuggers, coverage, profilers and optimisers.
_SPARE_TOOL_IDS = (4, 3)
_id = id  # a test may patch the builtin

__tracebackhide__ = True  # a RecursionError can surface in a hook, and pytest must not blame that


class Recorder:
    """Records with `sys.settrace`. If coverage.py or a debugger holds that, it records calls alone.

    Attributes:
        codes: Each recorded code object by its id, which keeping it alive keeps unique.
    """

    def __init__(self, is_wanted: Callable[[str], bool]) -> None:
        self.codes: dict[int, CodeType] = {}
        self._is_wanted = is_wanted
        self._lines: dict[Line, None] = {}
        self._hooks = (self._trace_call, self._profile)

    def start(self) -> None:
        """Start, or start again: a `RecursionError` switches tracing off."""
        trace, profile = self._hooks
        if sys.gettrace() in (None, trace) and sys.getprofile() is not profile:
            sys.settrace(trace)
            threading.settrace(trace)
        elif sys.getprofile() is None:
            sys.setprofile(profile)
            threading.setprofile(profile)

    def stop(self) -> None:
        if sys.gettrace() in self._hooks:
            sys.settrace(None)
            threading.settrace(None)
        if sys.getprofile() in self._hooks:
            sys.setprofile(None)
            threading.setprofile(None)

    def take(self) -> list[Line]:
        """The lines run since the last call, in the order in which they first ran."""
        lines, self._lines = self._lines, {}
        return list(lines)

    def _watches(self, code: CodeType) -> bool:
        if wanted := self._is_wanted(code.co_filename):
            self.codes[_id(code)] = code
        return wanted

    def _trace_call(self, frame: FrameType, event: str, arg: Any) -> Any:
        return self._trace_line if self._watches(frame.f_code) else None

    def _trace_line(self, frame: FrameType, event: str, arg: Any) -> Any:
        if event == "line":
            self._lines[_id(frame.f_code), frame.f_lineno or 0] = None
        return frame.f_trace

    def _profile(self, frame: FrameType, event: str, arg: Any) -> None:
        if event == "call" and self._watches(frame.f_code):
            self._lines[_id(frame.f_code), frame.f_code.co_firstlineno] = None


class MonitoringRecorder(Recorder):
    """Records with `sys.monitoring`, where a line costs one callback a test however often it runs."""

    def __init__(self, is_wanted: Callable[[str], bool], monitoring: Any, tool: int) -> None:
        super().__init__(is_wanted)
        self._monitoring = monitoring
        self._tool = tool
        self._disable = monitoring.DISABLE
        monitoring.use_tool_id(tool, "agentsensors")
        monitoring.register_callback(tool, monitoring.events.PY_START, self._on_start)
        monitoring.register_callback(tool, monitoring.events.LINE, self._on_line)

    def start(self) -> None:
        self._monitoring.set_events(self._tool, self._monitoring.events.PY_START)

    def stop(self) -> None:
        self._monitoring.set_events(self._tool, 0)
        for code in list(self.codes.values()):
            self._monitoring.set_local_events(self._tool, code, 0)
        self._monitoring.free_tool_id(self._tool)

    def take(self) -> list[Line]:
        lines = super().take()
        # restart_events() would wake all of pytest's code and every other tool's too.
        set_events, line_event = self._monitoring.set_local_events, self._monitoring.events.LINE
        for code_id in dict(lines):
            set_events(self._tool, self.codes[code_id], 0)
            set_events(self._tool, self.codes[code_id], line_event)
        return lines

    def _on_start(self, code: CodeType, offset: int) -> object:
        if self._watches(code):
            self._monitoring.set_local_events(self._tool, code, self._monitoring.events.LINE)
        return self._disable

    def _on_line(self, code: CodeType, line: int) -> object:
        self._lines[_id(code), line] = None
        return self._disable


def best_recorder(is_wanted: Callable[[str], bool]) -> Recorder:
    """A recorder of the files that `is_wanted` picks by name."""
    if monitoring := getattr(sys, "monitoring", None):
        for tool in _SPARE_TOOL_IDS:
            if monitoring.get_tool(tool) is None:
                return MonitoringRecorder(is_wanted, monitoring, tool)
    return Recorder(is_wanted)
