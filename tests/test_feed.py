"""`changes` and `watch`."""

import json
import shutil
import subprocess
import threading
from contextlib import contextmanager

from neosiand.index.service import Index
from neosiand.runtime import database
from tests.support.machine import BIN, PATIENCE


def write(machine, path, text="x"):
    machine.ctl("memory", "create", path, "--content", text)


def read(machine, *arguments, **options):
    return machine.json("changes", "read", "/project", *arguments, **options)


@contextmanager
def watching(machine, *arguments):
    command = [BIN / "neosianctl", "watch", "--json", *arguments]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=machine.project, env=machine.env, **pipes) as watcher:
        (deadline := threading.Timer(2 * PATIENCE, watcher.kill)).start()
        try:
            assert "watching from" in watcher.stderr.readline()
            yield lambda: json.loads(watcher.stdout.readline())
        finally:
            deadline.cancel()
            watcher.kill()


def test_changes_are_paged_and_every_gap_is_stated(machine):
    assert read(machine)["gap"] == "untracked"
    write(machine, "/project/a")
    machine.ctl("memory", "rename", "/project/a", "/project/b")
    first = read(machine, "--limit", "2")
    assert ([event["kind"] for event in first["events"]], first["has_more"]) == (
        ["state.scope_reset", "state.document_created"],
        True,
    )
    (renamed,) = read(machine, "--cursor", first["cursor"])["events"]
    assert (renamed["reference"], renamed["previous_reference"]) == ("/project/b", "/project/a")
    assert "not one of" in machine.json("changes", "read", "/user", "--cursor", first["cursor"], code=1)["error"]
    prune = ["changes", "prune", "/project", "--through", first["cursor"]]
    assert machine.json(*prune)["removed"] == 2 and read(machine)["gap"] is None
    machine.ctl(*prune, "--write")
    page = read(machine)
    assert (page["gap"], page["events"], page["cursor"]) == ("retention", [], first["cursor"])
    log = machine.path / "user%3Aada/proj%3Aorchard/.changes"
    (kept,) = (log / "events").iterdir()
    kept.unlink()
    assert "missing or damaged" in read(machine, "--cursor", first["cursor"], code=1)["error"]
    shutil.rmtree(log)
    write(machine, "/project/c")
    assert read(machine, "--cursor", first["cursor"])["gap"] == "stream_reset"


def test_watch_streams_this_project_and_resumes_across_restarts(machine):
    write(machine, "/project/before")
    with watching(machine) as news:
        machine.session(machine.repository("cellar")).turn("elsewhere").turns()
        write(machine, "/project/a")
        first = news()
        assert (first["type"], first["event"], first["path"], first["version"]) == ("document", "created", "a", 1)
        machine.kill()
        session = machine.session().turn("hello")
        assert news()["conversation_id"] == session.id
        machine.ctl("remind", "later", "--in", "1h")
        assert news()["type"] == "message"
        machine.ctl("redact", session.id, "--all")
        assert news()["event"] == "redacted"
        (machine.path / "user%3Aada/proj%3Aorchard/documents/a.md").write_text("by hand")
        assert news()["actor"] == "editor:local"
    with watching(machine, "--cursor", first["cursor"]) as news:
        assert [news()["type"] for _ in range(4)] == ["turn", "message", "turn", "document"]
    machine.ctl("index", "rebuild")
    with watching(machine, "--cursor", first["cursor"]) as news:
        assert news()["type"] == "gap"


def test_a_watcher_that_does_not_read_holds_up_no_writer_and_misses_nothing(machine):
    with watching(machine) as news, machine.client() as client:
        for number in range(600):  # more than a pipe and a socket hold
            client.call(
                "memory", command="create", path=f"/project/{'n' * 120}/{'n' * 120}/{'n' * 120}/{number}", content="x"
            )
        assert [news()["path"].rpartition("/")[2] for _ in range(600)] == [str(number) for number in range(600)]


def test_a_read_during_a_rebuild_leaves_no_reader_on_the_old_index(daemon, monkeypatch):
    indexes, streams, rebuild, destroy = [], [], Index.rebuild, database.destroy

    def read():
        with indexes[0].reading() as catalog:
            streams.append(catalog.news_bounds()[0])

    monkeypatch.setattr(Index, "rebuild", lambda index: (indexes.append(index), rebuild(index)))
    monkeypatch.setattr(database, "destroy", lambda path: (read(), destroy(path)))
    daemon.call("index.rebuild")
    read()
    assert streams[0] != streams[-1]
