"""A loopback server that answers in the OpenAI, Anthropic and Gemini formats, whole or streamed.

Like the providers, it refuses a thinking block whose history has changed, and a tool call that
comes back without its reasoning.
"""

import hashlib
import json
import re
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

SIGNATURE = "c2lnbmF0dXJl"
UNBOUND = "Invalid `signature` in `thinking` block. The block is bound to a different conversation."
NO_REASONING = "The `reasoning_content` in the thinking mode must be passed back to the API."


@dataclass
class Said:
    """A reply with more than text. `ending` is the provider's own word for why it stopped."""

    text: str | None = None
    call: tuple | None = None
    ending: str | None = None
    refusal: str | None = None
    reasoning: str | None = None


@dataclass
class ChatServer:
    """A reply is a text, a (tool, arguments) pair, an (HTTP status, error object) pair, or `Said`.

    In a text, {0} and so on stand for the citation ids in the request. `pace` is called before
    each event of a stream. With `window`, a longer request gets the error `overflow`.
    """

    replies: list
    url: str = ""
    bodies: list = field(default_factory=list)
    headers: list = field(default_factory=list)
    refused: list = field(default_factory=list)
    reasoned: set = field(default_factory=set)
    pace: object = None
    window: int | None = None
    overflow: tuple = ()

    def answer(self, path, body):
        """The status, the whole reply, and its events."""
        said = self.replies[len(self.bodies) - 1]
        if isinstance(said, tuple) and isinstance(said[0], int):
            return said[0], {"error": said[1]}, None
        if not isinstance(said, Said):
            said = Said(said) if isinstance(said, str) else Said(call=said)
        ids = dict.fromkeys(re.findall(r"\[(c\d[0-9a-f]{6})\] ", json.dumps(body)))
        text = said.text and said.text.format(*ids)
        call = said.call and (f"call_{len(self.bodies)}", *said.call)
        if call and said.reasoning:
            self.reasoned.add(call[0])
        shape = next(shape for end, shape in _SHAPES.items() if path.split("?")[0].endswith(end))
        return 200, *shape(Said(text, call, said.ending, said.refusal, said.reasoning), body)

    def fault(self, body):
        if self.window and len(json.dumps(body)) > self.window:
            return self.overflow
        for at, message in enumerate(body.get("messages", ())):
            blocks = message["content"] if isinstance(message.get("content"), list) else ()
            if any(b.get("signature") not in (None, signature(body, at)) for b in blocks):
                return 400, {"type": "invalid_request_error", "message": UNBOUND}
            calls = {call["id"] for call in message.get("tool_calls", ())}
            if calls & self.reasoned and not message.get("reasoning_content"):
                return 400, {"message": NO_REASONING}
        return None


def signature(body, position):
    """What binds the thinking block of an Anthropic message to everything before it."""
    before = [body.get("system"), body.get("tools"), body["messages"][:position]]
    return hashlib.sha256(json.dumps(before, sort_keys=True).encode()).hexdigest()


def _json(arguments):
    return arguments if isinstance(arguments, str) else json.dumps(arguments)


def _pieces(text):
    return re.findall(".{1,5}", text or "", re.DOTALL)


def _chat_completion(said, body):
    message = {"role": "assistant", "content": said.text}
    deltas = [{"role": "assistant"}]
    for name, words in (("reasoning_content", said.reasoning), ("refusal", said.refusal)):
        message |= {name: words} if words else {}
        deltas += [{name: piece} for piece in _pieces(words)]
    deltas += [{"content": piece} for piece in _pieces(said.text)]
    if call := said.call:
        function = {"name": call[1], "arguments": _json(call[2])}
        message["tool_calls"] = [{"id": call[0], "type": "function", "function": function}]
        deltas.append({"tool_calls": [message["tool_calls"][0] | {"index": 0}]})
    ending = {"index": 0, "finish_reason": said.ending or ("tool_calls" if call else "stop")}
    usage = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}
    head = {"id": "1", "model": "m"}
    events = [head | {"choices": [{"index": 0, "delta": delta}]} for delta in deltas]
    events += [head | {"choices": [ending | {"delta": {}}]}, head | {"choices": [], "usage": usage}]
    return head | {"choices": [ending | {"message": message}], "usage": usage}, events


def _response(said, body):
    if call := said.call:
        item = {"type": "function_call", "id": f"fc_{call[0]}", "call_id": call[0]}
        item |= {"name": call[1], "arguments": _json(call[2])}
        opened = item | {"arguments": ""}
        deltas = [("response.function_call_arguments.delta", item["arguments"])]
    else:
        part = {"type": "output_text", "text": said.text or "", "annotations": []}
        content = [{"type": "refusal", "refusal": said.refusal} if said.refusal else part]
        item = {"type": "message", "id": "msg_1", "role": "assistant", "content": content}
        opened = item | {"content": []}
        deltas = [("response.output_text.delta", piece) for piece in _pieces(said.text)]
    where = {"output_index": 0, "content_index": 0, "item_id": item["id"]}
    usage = {"input_tokens": 100, "output_tokens": 10, "total_tokens": 110}
    whole = {"id": "resp_1", "model": "m", "status": "completed", "output": [item], "usage": usage}
    if said.ending:
        whole |= {"status": "incomplete", "incomplete_details": {"reason": said.ending}}
    return whole, [
        {"type": "response.output_item.added", "item": opened, **where},
        *({"type": kind, "delta": delta, **where} for kind, delta in deltas),
        {"type": f"response.{whole['status']}", "response": whole},
    ]


def _anthropic(said, body):
    signed = signature(body, len(body["messages"]))
    content = [{"type": "thinking", "thinking": "Look it up.", "signature": signed}]
    thought = [{"type": "thinking_delta", "thinking": "Look it up."}]
    streamed = [
        (
            {"type": "thinking", "thinking": "", "signature": ""},
            [*thought, {"type": "signature_delta", "signature": signed}],
        )
    ]
    if call := said.call:
        content.append({"type": "tool_use", "id": call[0], "name": call[1], "input": call[2]})
        deltas = [{"type": "input_json_delta", "partial_json": p} for p in _pieces(_json(call[2]))]
        streamed.append((content[-1] | {"input": {}}, deltas))
    elif said.text:
        content.append({"type": "text", "text": said.text})
        deltas = [{"type": "text_delta", "text": piece} for piece in _pieces(said.text)]
        streamed.append(({"type": "text", "text": ""}, deltas))
    ending = {"stop_reason": said.ending or ("tool_use" if call else "end_turn")}
    usage = {"input_tokens": 100, "output_tokens": 10}
    head = {"id": "1", "type": "message", "role": "assistant", "model": "m", "usage": usage}
    events = [{"type": "message_start", "message": head | {"content": []}}]
    for index, (block, deltas) in enumerate(streamed):
        events.append({"type": "content_block_start", "index": index, "content_block": block})
        events += [{"type": "content_block_delta", "index": index, "delta": d} for d in deltas]
        events.append({"type": "content_block_stop", "index": index})
    events += [{"type": "message_delta", "delta": ending, "usage": usage}, {"type": "message_stop"}]
    return head | ending | {"content": content}, events


def _gemini(said, body):
    whole, parts = [{"text": said.text or ""}], [{"text": piece} for piece in _pieces(said.text)]
    if call := said.call:
        made = {"functionCall": {"name": call[1], "args": call[2]}, "thoughtSignature": SIGNATURE}
        whole = parts = [made]
    usage = {"promptTokenCount": 100, "candidatesTokenCount": 10, "totalTokenCount": 110}

    def reply(parts, last):
        candidate = {"content": {"role": "model", "parts": parts}}
        candidate |= {"finishReason": said.ending or "STOP"} if last else {}
        return {"candidates": [candidate]} | ({"usageMetadata": usage} if last else {})

    events = [reply([part], False) for part in parts[:-1]]
    return reply(whole, True), [*events, reply(parts[-1:] or whole, True)]


_SHAPES = {
    "/chat/completions": _chat_completion,
    "/responses": _response,
    "/messages": _anthropic,
    ":generateContent": _gemini,
    ":streamGenerateContent": _gemini,
}


@contextmanager
def chat_server(*replies, **options):
    state = ChatServer(list(replies), **options)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            state.headers.append(self.headers)
            if fault := state.fault(body):
                state.refused.append(fault[1])
                status, whole, events = fault[0], {"error": fault[1]}, None
            else:
                state.bodies.append(body)
                status, whole, events = state.answer(self.path, body)
            streams = events and (body.get("stream") or "streamGenerate" in self.path)
            self.send_response(status)
            self.send_header("Content-Type", "text/event-stream" if streams else "application/json")
            self.end_headers()
            if not streams:
                self.wfile.write(json.dumps(whole).encode())
                return
            for event in events:
                if state.pace:
                    state.pace(event)
                name = f"event: {event['type']}\n" if "type" in event else ""
                self.wfile.write(f"{name}data: {json.dumps(event)}\n\n".encode())

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        state.url = f"http://127.0.0.1:{server.server_port}"
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield state
        finally:
            server.shutdown()
