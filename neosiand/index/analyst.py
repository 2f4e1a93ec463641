"""A second process that scrubs and tokenizes texts while the index has a backlog. That is half of the work, and in a
thread it would hold the interpreter against the hooks.

It is given frames of `[[prose, bulk], …]` on stdin, and answers each with a frame of `Analysed`.
"""

import os
import queue
import subprocess
import sys
import threading
from collections.abc import Iterator
from typing import IO

import msgspec

from neosiand.index import text
from neosiand.privacy.scrub import scrub

NICENESS = 5


class Analyst:
    """Answers come in the order of the questions. Raises OSError when the process has gone."""

    def __init__(self) -> None:
        command = [sys.executable, "-I", "-m", __name__]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, pipesize=1 << 20)
        self._questions: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        assert self._process.stdout
        self._answers = _bodies(self._process.stdout)
        threading.Thread(target=self._send, daemon=True).start()

    def ask(self, texts: list[tuple[bytes, bytes]]) -> None:
        self._questions.put(msgspec.msgpack.encode(texts))

    def answer(self) -> list[text.Analysed]:
        if (body := next(self._answers, None)) is None:
            raise BrokenPipeError("the process that analyses text has ended")
        return msgspec.msgpack.decode(body, type=list[text.Analysed])

    def close(self) -> None:
        self._questions.put(None)
        self._process.kill()
        self._process.wait()
        self._answers.close()  # type: ignore[attr-defined]

    def _send(self) -> None:
        assert self._process.stdin
        try:
            with self._process.stdin as pipe:
                while (question := self._questions.get()) is not None:
                    _write(pipe, question)
        except OSError:
            return  # the next answer says so


def _write(pipe: IO[bytes], body: bytes) -> None:
    pipe.write(len(body).to_bytes(8, "big"))
    pipe.write(body)
    pipe.flush()


def _bodies(pipe: IO[bytes]) -> Iterator[bytes]:
    with pipe:
        while (size := int.from_bytes(pipe.read(8), "big")) and len(body := pipe.read(size)) == size:
            yield body


def main() -> None:
    os.nice(NICENESS)
    lexicon = text.Lexicon()
    for body in _bodies(sys.stdin.buffer):
        texts = msgspec.msgpack.decode(body, type=list[tuple[bytes, bytes]])
        analysed = [text.analyse(lexicon, scrub(prose.decode()), scrub(bulk.decode())) for prose, bulk in texts]
        _write(sys.stdout.buffer, msgspec.msgpack.encode(analysed))


if __name__ == "__main__":
    main()
