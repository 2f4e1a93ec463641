"""A session of a client with an adapter, played over the socket: its events, and the wakes pushed to it."""

import json
import queue
import socket
import threading
import time
import uuid
from contextlib import suppress

from neosianctl.client import Client
from neosiand.protocol.errors import Refusal
from tests.support.machine import PATIENCE, Session


class AdaptedSession(Session):
    def __init__(self, machine, cwd=None):
        super().__init__(machine, cwd or machine.project, str(uuid.uuid4()))
        self.wakes = queue.Queue()

    def connect(self):
        return Client(self.machine.home, start=False, directory=str(self.cwd), login="ada")

    def send(self, event, **fields):
        arrival = {"id": uuid.uuid4().hex, "at": time.time_ns() // 1000, "agent": "pi"}
        with self.connect() as client:
            return client.call("hook", **arrival, payload=json.dumps(self.payload(event, **fields)).encode()).decode()

    def attach(self):
        def listen():
            with self._line, suppress(Refusal):
                self._line.call("attach", session=self.id, on_push=lambda news: self.wakes.put(news.get("wake")))

        self._line = self.connect()
        threading.Thread(target=listen, daemon=True).start()
        assert self.wake() is None
        return self

    def detach(self):
        self._line._connection.shutdown(socket.SHUT_RDWR)

    def wake(self):
        return self.wakes.get(timeout=PATIENCE)

    def be_woken(self):
        """Take the next wake as a client does, and return its text."""
        text = self.wake()
        assert self.prompt(text) == ""
        self.stop()
        return text
