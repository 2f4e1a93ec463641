"""Fifty sessions recording at once. Events are prepared first, so that the generator leaves the cores free."""

import json
import os
import selectors
import time
import uuid
from contextlib import ExitStack, closing

import msgpack

from neosiand.hooks.hook import this_arrival
from neosiand.protocol import frames, launch

SESSIONS = 50


def turn_events(subject, session, tools):
    """The payloads of one turn, shaped as Claude Code sends them."""
    session.prompt_id = str(uuid.uuid4())
    events = [session.payload("UserPromptSubmit", prompt=subject.text.prose(1, 3))]
    for _ in range(tools):
        name, code = subject.text.code()
        call = {
            "tool_name": "Bash",
            "tool_input": {"command": f"cat {name}"},
            "tool_use_id": f"toolu_{uuid.uuid4().hex}",
        }
        events.append(session.payload("PostToolUse", **call, tool_response={"stdout": code, "stderr": ""}))
    return [*events, session.payload("Stop", last_assistant_message=subject.text.prose(2, 8))]


def check_stored(turns, events):
    """Each event is one message of its kind, in order, and each Stop ends a turn."""
    sent = [event.get("tool_use_id") or ("user" if "prompt" in event else "assistant") for event in events]
    messages = [message for turn in turns for message in turn["messages"] if not message["tool_calls"]]
    assert [message["tool_call_id"] or message["role"] for message in messages] == sent, "events were lost or doubled"
    assert len(turns) == sent.count("assistant"), "turns were merged or split"


def events_a_second(subject, prepare, turns, tools):
    """The clock runs until everything is stored and searchable."""
    scripts = {}
    for session in (subject.session() for _ in range(SESSIONS)):
        scripts[session.id] = [event for _ in range(turns) for event in turn_events(subject, session, tools)]
    send = prepare(subject, list(scripts.values()))
    started = time.perf_counter()
    send()
    subject.settle()
    seconds = time.perf_counter() - started
    for session_id, events in scripts.items():
        check_stored(subject.turns(session_id), events)
    return sum(map(len, scripts.values())) / seconds


def through_hooks(subject, scripts):
    """Each session runs one hook process at a time."""

    def saved(event):
        file = subject.folder / f"{uuid.uuid4()}.json"
        file.write_text(json.dumps(event))
        return file

    queues = [iter([saved(event) for event in events]) for events in scripts]
    running = {}

    def advance(queue):
        if file := next(queue, None):
            running[subject.spawn(subject.hook_command, file)] = queue

    def send():
        for queue in queues:
            advance(queue)
        while running:
            pid, status = os.wait()
            assert status == 0, "a hook failed"
            advance(running.pop(pid))

    return send


def over_the_socket(subject, scripts):
    """Each session has a connection, and waits for one reply before it sends the next event."""
    caller = {"directory": str(subject.project), "login": subject.env["USER"], "scope": None}

    def requests(events):
        yield frames.HELLO
        for number, event in enumerate(events, 1):
            arrival = this_arrival("claude-code", json.dumps(event).encode())
            yield [number, "hook", arrival | {"project": str(subject.project), "pid": None}, caller]

    queues = [iter([frames.framed(msgpack.packb(request)) for request in requests(events)]) for events in scripts]

    def send():
        with selectors.DefaultSelector() as selector, ExitStack() as stack:
            for queue in queues:
                connection = stack.enter_context(closing(launch.connect(subject.home, timeout=30)))
                selector.register(connection, selectors.EVENT_READ, (queue, frames.FrameReader()))
                connection.sendall(next(queue))
            while selector.get_map():
                ready = selector.select(timeout=60)
                assert ready, "the daemon stopped answering"
                for key, _ in ready:
                    _take_reply(selector, key.fileobj, *key.data)

    return send


def _take_reply(selector, connection, queue, reader):
    received = connection.recv(1 << 16)
    assert received, "the daemon closed a connection"
    for body in reader.feed(received):
        _, kind, content = msgpack.unpackb(body)
        assert kind == "reply", content
        if frame := next(queue, None):
            connection.sendall(frame)
        else:
            selector.unregister(connection)
