"""The search and prompt rows again, with embeddings on. They come last, so that no other row has them.

Embedding a large store takes many minutes. So the model embeds the newest entries, and the older ones get copies of
those vectors: a search has as much to read and compare, though its hits by meaning are then arbitrary.
"""

from contextlib import closing
from dataclasses import replace
from functools import partial

import apsw

from tests.bench.report import Figure
from tests.bench.rows import ROWS, resident_megabytes, row
from tests.support import tools
from tests.support.machine import until

REAL = 1000
REPEATED = ("search_rare", "search_common", "search_question", "prompt_hook")
COPY = """
INSERT INTO vectors SELECT NULL, waiting.entry, text_entries.grp, vector, words
    FROM unembedded waiting JOIN text_entries USING (entry) JOIN vectors ON sequence = 1 + waiting.entry % ?;
DELETE FROM unembedded;
"""


@row
def embeddings(bench):
    model = tools.TOOLS["model"].find()
    assert model, "the model is not installed: run `python -m tests.support.tools`"
    for ours in bench.ours:
        ours.verb("semantic", "on", "--model", model.parent)
        yield Figure("Embeddings: vectors that are copies", ours.size, _fill(ours), "entries")
        ours.verb("remember", "Puppies need a walk twice a day")
        ours.verb("index", "wait", "--semantic")
        until(partial(_finds_by_meaning, ours))
    for name in REPEATED:
        for figure in ROWS[name](replace(bench, peers={})):
            yield replace(figure, work=f"{figure.work}, with embeddings")
    for ours in bench.ours:
        assert ours.verb("status")[1]["semantic"]["trouble"] is None
        yield Figure("Embeddings: memory with both workers", ours.size, resident_megabytes(ours), "MB")


def _fill(ours):
    """Returns the number of copies."""
    with closing(apsw.Connection(ours.home.index)) as db:
        db.set_busy_timeout(5000)
        until(lambda: db.execute("SELECT count(*) FROM vectors").get >= REAL, seconds=600)
        ours.verb("daemon", "stop")
        with db:
            copies = db.execute("SELECT count(*) FROM unembedded").get
            db.execute(COPY, (REAL,))
    return copies


def _finds_by_meaning(ours):
    """The note shares no word with the query, so the model is loaded and answering."""
    return "Puppies" in str(ours.verb("search", "--type", "document", "dog exercise")[1]["hits"])
