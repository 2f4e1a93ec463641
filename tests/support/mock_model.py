"""A model on the loopback interface that follows scripts and keeps the requests it gets.

A script maps a prompt to its steps: a `Call` for each tool use, then the answer. The step is chosen from the
request's own history, because clients interleave other requests and retry. Another model API is one more
entry in `APIS`.
"""

import json
import threading
import time
import uuid
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

UNSCRIPTED = "Nothing to add."


@dataclass
class Call:
    name: str
    arguments: dict


class Cached(str):
    """An answer whose request was served from the prompt cache."""

    usage = {"cache_read_input_tokens": 20_000, "cache_creation_input_tokens": 300}


@dataclass
class Request:
    prompt: str | None  # the scripted prompt that it belongs to
    body: dict
    at: float = field(default_factory=time.time)

    @property
    def text(self):
        """Every string in the request, which is all that the model could read."""
        return "\n".join(strings(self.body))


def strings(value):
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from strings(item)


class AnthropicMessages:
    @staticmethod
    def history(body):
        """Each message as its role and its texts."""
        for message in body["messages"]:
            content = message["content"]
            texts = [content] if isinstance(content, str) else [block.get("text", "") for block in content]
            yield message["role"], texts

    @staticmethod
    def events(body, step):
        if isinstance(step, Call):
            block = {"type": "tool_use", "id": f"toolu_{uuid.uuid4().hex[:12]}", "name": step.name, "input": {}}
            delta, reason = {"type": "input_json_delta", "partial_json": json.dumps(step.arguments)}, "tool_use"
        else:
            block, delta, reason = {"type": "text", "text": ""}, {"type": "text_delta", "text": step}, "end_turn"
        usage = {"input_tokens": 10, "output_tokens": 5, "cache_read_input_tokens": 0, "cache_creation_input_tokens": 0}
        usage |= getattr(step, "usage", {})
        message = {"id": f"msg_{uuid.uuid4().hex}", "type": "message", "role": "assistant", "model": body["model"]}
        return [
            {"type": "message_start", "message": message | {"content": [], "usage": usage}},
            {"type": "content_block_start", "index": 0, "content_block": block},
            {"type": "content_block_delta", "index": 0, "delta": delta},
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage},
            {"type": "message_stop"},
        ]


class OpenAIResponses:
    @staticmethod
    def history(body):
        """A tool call is a step of the assistant's."""
        for item in body["input"]:
            role = "assistant" if item.get("type") == "function_call" else item.get("role")
            yield role, [block.get("text", "") for block in item.get("content") or ()]

    @staticmethod
    def events(body, step):
        """A call's name is `tool`, or `namespace.tool`."""
        key = uuid.uuid4().hex[:12]
        if isinstance(step, Call):
            namespace, _, name = step.name.rpartition(".")
            item = {"type": "function_call", "call_id": f"call_{key}", "name": name, "namespace": namespace or None}
            item["arguments"] = json.dumps(step.arguments)
        else:
            item = {"type": "message", "id": f"msg_{key}", "role": "assistant"}
            item["content"] = [{"type": "output_text", "text": step}]
        usage = {"input_tokens": 10, "output_tokens": 5, "total_tokens": 15}
        return [
            {"type": "response.created", "response": {"id": f"resp_{key}"}},
            {"type": "response.output_item.done", "item": item},
            {"type": "response.completed", "response": {"id": f"resp_{key}", "usage": usage}},
        ]


class ChatCompletions:
    @staticmethod
    def history(body):
        for message in body["messages"]:
            content = message.get("content") or ""
            yield message["role"], [content] if isinstance(content, str) else [b.get("text", "") for b in content]

    @staticmethod
    def events(body, step):
        key = uuid.uuid4().hex[:12]
        if isinstance(step, Call):
            function = {"name": step.name, "arguments": json.dumps(step.arguments)}
            call = {"index": 0, "id": f"call_{key}", "type": "function", "function": function}
            delta, reason = {"tool_calls": [call]}, "tool_calls"
        else:
            delta, reason = {"content": step}, "stop"
        chunk = {"id": f"chatcmpl-{key}", "object": "chat.completion.chunk", "created": 1, "model": body["model"]}
        usage = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}
        return [
            chunk | {"choices": [{"index": 0, "delta": {"role": "assistant"} | delta}]},
            chunk | {"choices": [{"index": 0, "delta": {}, "finish_reason": reason}], "usage": usage},
            "[DONE]",
        ]


def server_sent(event):
    name = f"event: {event['type']}\n" if isinstance(event, dict) and "type" in event else ""
    return f"{name}data: {event if isinstance(event, str) else json.dumps(event)}\n\n"


APIS = {"/v1/chat/completions": ChatCompletions, "/v1/responses": OpenAIResponses, "/v1/messages": AnthropicMessages}


class MockModel(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.scripts = {}
        self.requests = []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()

    def script(self, prompt, *steps):
        self.scripts[prompt] = steps

    def requests_for(self, prompt):
        return [request for request in self.requests if request.prompt == prompt]

    def respond(self, api, body):
        """A text must equal a prompt to select its script: injected context quotes earlier prompts."""
        prompt, steps = None, []
        for role, texts in api.history(body):
            if role == "assistant":
                steps = steps[1:]
            elif role == "user" and (known := [text.strip() for text in texts if text.strip() in self.scripts]):
                prompt, steps = known[-1], self.scripts[known[-1]]
        self.requests.append(Request(prompt, body))
        return api.events(body, steps[0] if steps else UNSCRIPTED)


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        raw = self.rfile.read(int(self.headers["Content-Length"]))
        api = APIS.get(urlsplit(self.path).path)
        if api is None:
            self.send_error(404)
            return
        events = self.server.respond(api, json.loads(raw))
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        self.wfile.write("".join(map(server_sent, events)).encode())

    def log_message(self, *arguments):
        """Requests are kept, not printed."""
