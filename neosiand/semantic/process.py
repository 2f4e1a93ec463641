"""The daemon's end of a worker. The process starts at a question, and is ended when none has come for a while."""

import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TypeVar

import msgspec
import trio

from neosiand.semantic.questions import Question, Reply

T = TypeVar("T")
ANSWER_SECONDS = 600.0  # generous, as a worker of low priority waits for a busy machine


class WorkerFault(Exception):
    pass


@dataclass
class _Job:
    question: bytes
    reply: bytes = b""
    done: trio.Event = field(default_factory=trio.Event)


class Worker:
    def __init__(self, paths: list[str], niceness: int, idle_seconds: float) -> None:
        self._command = [sys.executable, "-I", "-m", "neosiand.semantic.worker", *paths, str(niceness)]
        self._idle_seconds = idle_seconds
        self._asking, self._jobs = trio.open_memory_channel[_Job](0)

    async def ask(self, question: Question, kind: type[T]) -> T:
        """A caller that gives up leaves the worker to finish, so that it is warm for the next."""
        await self._asking.send(job := _Job(msgspec.json.encode(question) + b"\n"))
        await job.done.wait()
        if not job.reply.endswith(b"\n"):
            raise WorkerFault("its process ended without an answer")
        reply: Reply[T] = msgspec.json.decode(job.reply, type=Reply[kind])  # type: ignore[valid-type]
        if reply.answer is None:
            raise WorkerFault(reply.fault)
        return reply.answer

    async def run(self) -> None:
        async for job in self._jobs:
            try:
                process = await trio.lowlevel.open_process(self._command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
            except OSError as error:
                job.reply = msgspec.json.encode(Reply(fault=str(error))) + b"\n"
                job.done.set()
                continue
            assert process.stdio
            try:
                await self._serve(process.stdio, job)
            finally:
                process.kill()
                with trio.CancelScope(shield=True):
                    await process.stdio.aclose()
                    await process.wait()

    async def _serve(self, pipes: trio.abc.Stream, job: _Job) -> None:
        with trio.CancelScope() as patience:
            while True:
                patience.relative_deadline = ANSWER_SECONDS
                try:
                    with suppress(trio.BrokenResourceError):  # it may have said why before it ended
                        await pipes.send_all(job.question)
                    while not job.reply.endswith(b"\n") and (more := await pipes.receive_some()):
                        job.reply += more
                finally:
                    job.done.set()
                if not job.reply.endswith(b'"fault":null}\n'):
                    return
                patience.relative_deadline = self._idle_seconds
                job = await self._jobs.receive()
