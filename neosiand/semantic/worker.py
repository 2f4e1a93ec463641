"""The process that holds the model: `worker MODEL DERIVED INDEX NICENESS`. It ends with its input, or at a fault."""

import os
import sys
from collections.abc import Iterator
from contextlib import closing

import apsw
import msgspec

from neosiand.index import vectors
from neosiand.semantic.questions import Embed, Prepare, Question, Reply


def _answers(folder: str, derived: str, index: str) -> Iterator[object]:
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # its idle threads spin
    from neosiand.semantic.comparing import Comparer
    from neosiand.semantic.encoder import Encoder

    encoder, comparer = Encoder(folder, derived), None
    for line in sys.stdin.buffer:
        question = msgspec.json.decode(line, type=Question)
        if isinstance(question, Prepare):
            encoder.prepare_words()
            yield encoder.name
        elif isinstance(question, Embed):
            yield [encoder.embed(text) for text in question.texts]
        else:
            # Opened for each query, as the index may have been rebuilt.
            with closing(apsw.Connection(index, apsw.SQLITE_OPEN_READONLY)) as db, db:
                db.set_busy_timeout(1000)
                if comparer is None or comparer.edition != vectors.edition(db):
                    comparer = Comparer(encoder, vectors.edition(db))
                found = comparer.compare(db, question) if vectors.model(db) == encoder.name else {}
            yield found


def _send(reply: Reply[object]) -> None:
    sys.stdout.buffer.write(msgspec.json.encode(reply) + b"\n")
    sys.stdout.buffer.flush()


def main() -> None:
    *paths, niceness = sys.argv[1:]
    os.nice(int(niceness))
    try:
        for answer in _answers(*paths):
            _send(Reply(answer))
    except Exception as error:
        _send(Reply(fault=f"{type(error).__name__}: {error}"[:300]))


if __name__ == "__main__":
    main()
