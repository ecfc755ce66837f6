"""A scripted model on loopback that streams the Messages, Responses and Gemini protocols."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

_SUMMARISE = "create a detailed summary of the conversation"


class Model(ThreadingHTTPServer):
    """Answers each request with `script(the tool results in it)`: a call, a list of calls, or `None`.

    Attributes:
        requests: The body of each request that offered tools.
        results: The tool results in the latest of them, as text.
        used_tokens: The size of the context that replies report, which a host compacts by.
    """

    def __init__(self, script):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.script, self.requests, self.results, self.used_tokens = script, [], [], 10
        self.url = f"http://127.0.0.1:{self.server_port}"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()

    def calls(self, body, results):
        """The `(id, name, arguments)` of each call in the reply."""
        # The host's own chores, such as a title or a summary. Claude Code offers its tools for the latter.
        has_tools = body.get("tools") or any(item.get("tools") for item in body.get("input", ()))
        if not has_tools or _SUMMARISE in json.dumps(body.get("messages", [])[-2:]):
            return []
        self.requests.append(body)
        self.results = [_text(result) for result in results]
        reply = self.script(self.results) or []
        calls = reply if isinstance(reply, list) else [reply]
        return [(f"call_{len(self.requests)}_{n}", *call) for n, call in enumerate(calls)]


def _text(result):
    if isinstance(result, list):
        return "\n".join(block.get("text", "") for block in result)
    return result if isinstance(result, str) else "\n".join(map(str, result.values()))


def _messages(model, body):
    blocks = [block for one in body["messages"] for block in one["content"] if isinstance(block, dict)]
    calls = model.calls(body, [block["content"] for block in blocks if block["type"] == "tool_result"])
    usage = {"input_tokens": model.used_tokens, "output_tokens": 1}
    message = {"id": f"msg_{len(model.requests)}", "role": "assistant", "model": body["model"], "content": []}
    yield {"type": "message_start", "message": {"type": "message", "usage": usage, **message}}
    parts = [
        (
            {"type": "tool_use", "id": id, "name": name, "input": {}},
            {"type": "input_json_delta", "partial_json": json.dumps(arguments)},
        )
        for id, name, arguments in calls
    ] or [({"type": "text", "text": ""}, {"type": "text_delta", "text": "Done."})]
    for index, (block, delta) in enumerate(parts):
        yield {"type": "content_block_start", "index": index, "content_block": block}
        yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    yield {
        "type": "message_delta",
        "delta": {"stop_reason": "tool_use" if calls else "end_turn"},
        "usage": usage,
    }
    yield {"type": "message_stop"}


def _responses(model, body):
    results, added = [], ""
    for item in body["input"]:
        kind = item.get("type", "")
        if kind.endswith("_call"):
            added = ""
        elif kind.endswith("call_output"):
            results.append(added + _text(item["output"]))
        elif kind == "message" and item["role"] == "developer":  # what a hook says during a script
            added += _text(item["content"]) + "\n"
    items = [
        {"type": "custom_tool_call", "call_id": id, "name": name, "input": arguments}
        if isinstance(arguments, str)
        else {"type": "function_call", "call_id": id, "name": name, "arguments": json.dumps(arguments)}
        for id, name, arguments in model.calls(body, results)
    ] or [{"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Done."}]}]
    usage = {"input_tokens": model.used_tokens, "output_tokens": 1, "total_tokens": model.used_tokens + 1}
    yield {"type": "response.created", "response": {"id": "response"}}
    yield from ({"type": "response.output_item.done", "item": item} for item in items)
    yield {"type": "response.completed", "response": {"id": "response", "usage": usage}}


def _gemini(model, body):
    parts = [part for one in body["contents"] for part in one["parts"]]
    results = [part["functionResponse"]["response"] for part in parts if "functionResponse" in part]
    calls = [{"functionCall": {"name": name, "args": args}} for _, name, args in model.calls(body, results)]
    text = "Done."
    if "complexity_score" in json.dumps(body.get("generationConfig")):  # the default model is chosen by this
        text = json.dumps({"complexity_reasoning": "A script.", "complexity_score": 90})
    content = {"role": "model", "parts": calls or [{"text": text}]}
    usage = {"promptTokenCount": model.used_tokens, "totalTokenCount": model.used_tokens + 1}
    yield {"candidates": [{"content": content, "finishReason": "STOP"}], "usageMetadata": usage}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        path, body = self.path.partition("?")[0], self.rfile.read(int(self.headers["Content-Length"]))
        protocols = {"/messages": _messages, "/responses": _responses, "enerateContent": _gemini}
        protocol = next((one for end, one in protocols.items() if path.endswith(end)), None)
        if protocol is None:
            return self.send_error(404)
        events = list(protocol(self.server, json.loads(body)))
        is_stream = not path.endswith(":generateContent")
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream" if is_stream else "application/json")
        self.end_headers()
        for event in events:
            name, data = f"event: {event['type']}\n" if "type" in event else "", json.dumps(event)
            self.wfile.write((f"{name}data: {data}\n\n" if is_stream else data).encode())
        return None

    def log_message(self, *arguments):
        pass
