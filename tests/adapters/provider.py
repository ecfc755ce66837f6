"""A scripted model on a loopback server, for Chat Completions, Responses and Anthropic Messages."""

import json
from collections import defaultdict, deque
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from threading import Thread


class FreeText(str):
    """The input of a custom tool, in place of a function's arguments."""


class Provider:
    """Plays a script for each conversation, which is named by its first user message.

    A turn is a list of `(tool, arguments)`, or a function that returns one. After the last, it says "done".
    Set `name` where a request may lack that first message.
    """

    def __init__(self):
        self.requests = defaultdict(list)
        self.name = None
        self.reuses_ids = False
        self.is_cut_off = False
        self._scripts = defaultdict(deque)
        self._serial = count()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.provider = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    def script(self, *turns, name="main"):
        self._scripts[name] = deque(turns)

    def play(self, scenario, name="main"):
        """Make the calls of a `Scenario`, one in each turn."""

        def turn():
            if call := scenario.next_call(self.results(name)):
                self._scripts[name].append(turn)
                return [call]
            return []

        self.script(turn, name=name)

    def results(self, name="main"):
        """The text of every tool result in the conversation's latest request."""
        request, results = self.requests[name][-1], []
        for item in request.get("messages") or request["input"]:
            if item.get("role") == "tool" or item.get("type", "").endswith("_call_output"):
                results.append(item.get("content", item.get("output")))
            elif isinstance(item.get("content"), list):
                results += [block["content"] for block in item["content"] if block["type"] == "tool_result"]
        return [_text(result) for result in results]

    def tools(self, name="main"):
        """The tools of the conversation's latest request, by name."""
        specs = [tool.get("function", tool) for tool in self.requests[name][-1].get("tools", ())]
        return {spec["name"]: spec for spec in specs}

    def reply(self, path, request):
        items = request.get("messages") or request["input"]
        name = self.name or _text(next(item["content"] for item in items if item.get("role") == "user"))
        self.requests[name].append(request)
        turn = self._scripts[name].popleft() if self._scripts[name] else []
        serial = next(self._serial)
        calls = [
            (f"call_{0 if self.reuses_ids else serial}_{n}", tool, args)
            for n, (tool, args) in enumerate(turn() if callable(turn) else turn)
        ]
        write = {"completions": _chat, "responses": _responses, "messages": _messages}[path.rsplit("/")[-1]]
        reply = {"id": f"reply_{serial}", "model": "scripted", **write(calls)}
        return _cut_off(reply) if self.is_cut_off and calls else reply


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        body = json.dumps(self.server.provider.reply(self.path, request)).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def _text(content):
    return content if isinstance(content, str) else "".join(block.get("text", "") for block in content)


def _function(tool, args):
    return {"name": tool, "arguments": args if isinstance(args, str) else json.dumps(args)}


def _cut_off(reply):
    if "choices" in reply:
        return reply | {"choices": [reply["choices"][0] | {"finish_reason": "length"}]}
    if "output" in reply:
        return reply | {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
    return reply | {"stop_reason": "max_tokens"}


def _chat(calls):
    made = [{"id": id_, "type": "function", "function": _function(*call)} for id_, *call in calls]
    message = {"role": "assistant", **({"tool_calls": made} if made else {"content": "done"})}
    choice = {"index": 0, "finish_reason": "tool_calls" if made else "stop", "message": message}
    return {"object": "chat.completion", "created": 1, "choices": [choice]}


def _response_call(tool, args):
    if isinstance(args, FreeText):
        return {"type": "custom_tool_call", "name": tool, "input": args}
    return {"type": "function_call", **_function(tool, args)}


def _responses(calls):
    made = [{"id": f"item_{id_}", "call_id": id_, **_response_call(*call)} for id_, *call in calls]
    text = {"type": "output_text", "text": "done", "annotations": []}
    done = {"type": "message", "id": "m", "role": "assistant", "status": "completed", "content": [text]}
    return {"object": "response", "created_at": 1, "status": "completed", "output": made or [done]}


def _messages(calls):
    made = [{"type": "tool_use", "id": id_, "name": tool, "input": args} for id_, tool, args in calls]
    return {"type": "message", "role": "assistant", "content": made or [{"type": "text", "text": "done"}]}
