"""The text index on a real SQLite file: ranking, substring candidates, erasure and snippets."""

import base64
import random
import sys
import unicodedata
from contextlib import closing

import apsw
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from neosiand.index import ranking, terms, text
from neosiand.index.snippets import literal_bonus, snippet

FRAGMENTS = [
    *"abAB1_ ./:-+#\"'*^[?\n\0éÉßİΣςﬁ²部署が각ㅋ\u0301\u1100\u1161\u11a8\ud800",
    "C#",
    "++",
    "x" * 70,
    "aB" * 35,
]
texts = st.lists(st.sampled_from(FRAGMENTS), max_size=20).map("".join)
quick = settings(derandomize=True, database=None, deadline=None, max_examples=200)


def connect(path):
    db = apsw.Connection(str(path))
    db.pragma("journal_mode", "wal")
    db.pragma("secure_delete", True)
    db.pragma("synchronous", 0)
    db.execute(text.SCHEMA)
    return db


@pytest.fixture
def db(tmp_path):
    with closing(connect(tmp_path / "index.db")) as db:
        yield db


def fill(db, *proses):
    with db:
        for entry, prose in enumerate(proses, 1):
            add(db, entry, entry, prose, "")


def best(db, query, groups=None, limit=10):
    return [entry for entry, _ in text.ranked(db, query, groups, limit)]


@pytest.mark.parametrize("field", ["prose", "bulk"])
@pytest.mark.parametrize(
    ("query", "stored"),
    [
        ("how did we fix the deploy", "deploy broken, then fixed"),
        ("deploy unicorn", "deploy broken"),
        ("migrate", "two migrations"),
        ("user by id", "getUserById"),
        ("getuserbyid", "getUserById"),
        ("get_user_by_id", "getUserById"),
        ("server", "HTTPServer"),
        ("cafe", "Café"),
        ("Café", unicodedata.normalize("NFD", "café")),
        ("strasse", "Straße"),
        ("ПРИВЕТ", "«привет»"),
        ("部署", "讨论了部署方案"),
        ("署", "讨论了部署方案"),
        ("itgc", "重跑itgc后"),
        ("배포", unicodedata.normalize("NFD", "배포를 했다")),
        ("to be", "not to be"),
        ("rm -rf", "ran rm -rf build"),
        ('NEAR("x:y*', "set x:y"),
    ],
)
def test_finds(db, field, query, stored):
    add(db, 1, 1, **{"prose": "", "bulk": "", field: stored})
    add(db, 2, 1, "how did the weather turn", "")
    assert best(db, query) == [1]


@pytest.mark.parametrize(
    ("query", "better", "worse"),
    [
        ("bcdfg_1a2b3c4d", "KeyError: bcdfg_1a2b3c4d", "bcdfg 1a2b3c4d"),
        ("C++", "written in C++", "written in C"),
        ("C#", "written in C#", "written in C"),
        ("a/b.py", "see a/b.py", "see b/a.py"),
        ("x:y", "set x:y", "set y:x"),
        ("部署", "部署", "署部"),
        ("cache", "cache cache miss", "cache line miss"),
        ("cache", "cache miss", "cache miss on a long and winding road"),
    ],
)
def test_ranks(db, query, better, worse):
    fill(db, better, worse)
    assert best(db, query) == [1, 2]


def test_prose_outranks_bulk_and_newer_outranks_equal(db):
    add(db, 1, 1, "deploy", "other")
    add(db, 2, 1, "deploy", "other")
    add(db, 3, 1, "other", "deploy " * 50)
    assert best(db, "deploy") == [2, 1, 3]


def test_groups_limit_both_searches(db):
    fill(db, "deploy", "deploy", "deploy")
    assert best(db, "deploy", {1, 3, *range(10, 5000)}) == [3, 1]
    assert best(db, "deploy", []) == []
    assert text.containing(db, ["eplo"], [2]) == {2}


def test_old_matches_survive_the_bound_on_postings(db, monkeypatch):
    monkeypatch.setattr(ranking, "POSTINGS", 40)
    fill(db, "red green", "zebra red", "zebra blue", "green tea", *["red wine", "green tea"] * 100)
    assert best(db, "red green")[0] == 1
    assert best(db, "zebra red")[:2] == [2, 3]
    assert best(db, "green", [4]) == [4]
    assert best(db, "green red", [4]) == [4]


def test_old_prose_outranks_a_flood_of_new_bulk(db, monkeypatch):
    monkeypatch.setattr(ranking, "POSTINGS", 40)
    fill(db, "red red wine", "red red wine", "red tea")
    with db:
        for entry in range(4, 600):
            add(db, entry, entry, "other words here", "red")
    assert best(db, "red", limit=3) == [2, 1, 3]


def test_containing_narrows(db):
    fill(db, "getUserById in a/b.py", "the user left", "讨论了部署方案")
    assert text.containing(db, ["serby"], None) == {1}
    assert text.containing(db, ["user", "lef"], None) == {2}
    assert text.containing(db, ["a/b.py"], None) == {1}
    assert text.containing(db, ["部署方"], None) == {3}
    assert text.containing(db, ["absent"], None) == set()
    assert text.containing(db, ['"'], None) is None


@quick
@given(texts, texts)
def test_containing_misses_no_substring(prose, bulk):
    with closing(connect(":memory:")) as db:
        add(db, 1, 1, prose, bulk)
        for chunk in f"{prose}\n{bulk}".lower().split():
            for term in {chunk[start : start + size] for start in range(len(chunk)) for size in (1, 2, 3, 5, 99)}:
                assert text.containing(db, [term], None) in (None, {1}), term


def test_lower_casing_changes_no_word():
    def words(char):
        return [(m.span(), m[0].casefold()) for m in terms.WORD.finditer(terms.unaccented(char))]

    cased = [char for char in map(chr, range(sys.maxunicode)) if char != char.lower()]
    assert [char for char in cased if words(char) != words(char.lower())] == []


@quick
@given(texts, texts, st.booleans())
def test_any_query_is_text(stored, query, exact):
    with closing(connect(":memory:")) as db:
        fill(db, stored)
        assert best(db, query) in ([], [1])
        assert best(db, stored) == ([1] if terms.query_terms(stored) else []) or "aB" * 35 in stored
    line = snippet(stored, query, exact=exact, width=30)
    assert len(line) <= 30
    assert line == " ".join(line.split())


def test_blobs_stay_out_of_the_vocabulary_but_can_be_found(db):
    blob = base64.encodebytes(random.Random(1).randbytes(300_000)).decode()
    add(db, 1, 1, "", f"{blob} {'z' * 500_000} /srv/{'some_folder/' * 9}landmark.txt")
    assert db.execute("SELECT count(*) FROM text_live_terms").get < 100
    assert text.containing(db, [blob[5:25].lower()], None) == {1}
    assert best(db, "landmark") == [1]


def add(db, entry, group, prose, bulk):
    text.insert(db, [(entry, group)], [text.analyse(text.Lexicon(), prose, bulk)])


def test_snippet_edges():
    assert snippet("short\n text", "text") == snippet("short\n text", "absent") == "short text"
    assert 'say "hi' in snippet("x " * 500 + 'say "hi', '"', exact=True)
    assert "C++" in snippet("c code " * 500 + "in C++", "c++")
    assert "needle" in snippet("x" * 5000 + "needle" + "x" * 5000, "needle")


def test_literal_bonus():
    assert literal_bonus("ran RM -rf build", "rm -rf") == 1
    assert literal_bonus("rm the rf module", "rm -rf") == 0
    assert literal_bonus("see a/b.py", "where is a/b.py?") > literal_bonus("see b/a.py", "where is a/b.py?")
