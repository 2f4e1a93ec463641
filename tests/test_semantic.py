"""Search by meaning, with the real model."""

import shutil
from contextlib import closing, suppress
from pathlib import Path

import apsw
import psutil
import pytest

from neosiand.host import embedding
from neosiand.semantic import service
from tests.support import tools
from tests.support.machine import BIN, Machine, until

CAR = "my car will not start in cold weather"
PARAPHRASE = "vehicle engine trouble during winter"


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    """A home's model folder, with the table of words that takes seconds to make."""
    with Machine(tmp_path_factory.mktemp("model")) as machine:
        machine.ctl("semantic", "on", "--model", tools.require("model").parent)
        machine.ctl("index", "wait", "--semantic")
    return embedding.own_folder(machine.home)


@pytest.fixture
def fetched(machine, prepared):
    folder = Path(embedding.own_folder(machine.home))
    machine.home.create()
    shutil.copytree(prepared, folder)
    shutil.copytree(tools.require("model").parent, folder, dirs_exist_ok=True)
    return folder


def embed(machine):
    machine.ctl("semantic", "on")
    assert machine.json("index", "wait", "--semantic")["semantic"]["pending"] == 0


def found(machine, *arguments):
    return [hit["snippet"] for hit in machine.json("search", *arguments)["hits"]]


def by_meaning(machine, *arguments):
    """On a busy machine, the first searches may not wait for the model to load."""
    return until(lambda: found(machine, *arguments))


def stored(machine):
    with closing(apsw.Connection(machine.home.index, apsw.SQLITE_OPEN_READONLY)) as db:
        return list(db.execute("SELECT vector, words FROM vectors ORDER BY entry"))


def on_disk(machine, data):
    return any(data in file.read_bytes() for file in Path(machine.home.work).glob("index.db*"))


def workers(process):
    found = []
    for child in process.children():
        with suppress(psutil.NoSuchProcess):  # it may be leaving just now
            found += [child] * ("neosiand.semantic.worker" in child.cmdline())
    return found


def test_nothing_is_fetched_or_loaded_unasked(machine):
    (machine.folder / ".claude").mkdir()
    assert machine.json("setup", "--write", "--yes", "--no-service")["semantic"] is None
    machine.ctl("remember", CAR)
    assert found(machine, PARAPHRASE) == []
    assert "semantic on" in machine.json("index", "wait", "--semantic", code=1)["hint"]
    assert not workers(psutil.Process(machine.pid()))
    assert not Path(embedding.own_folder(machine.home)).exists()


def test_a_paraphrase_is_found_in_its_project_and_noise_is_not(machine, fetched):
    machine.session().turn(CAR, "").turn("rename the billing table", "")
    (machine.folder / ".claude").mkdir()
    assert machine.json("setup", "--write", "--yes", "--no-service", "--semantic")["semantic"]["on"]
    machine.ctl("remember", "Puppies need a walk twice a day")
    elsewhere = machine.repository("elsewhere")
    machine.ctl("remember", "The truck motor fails when it freezes", cwd=elsewhere)
    machine.ctl("index", "wait", "--semantic")
    assert by_meaning(machine, PARAPHRASE) == [CAR]
    assert len(found(machine, PARAPHRASE, "--all-projects")) == 2
    assert found(machine, PARAPHRASE, "--type", "document") == []
    assert "Puppies" in found(machine, "dog exercise")[0]
    for noise in ("medieval french poetry", "qzxv", "9f3a_77bc", "部署方案"):
        assert found(machine, noise) == []
    if psutil.LINUX:
        loaded = [each.path for each in psutil.Process(machine.pid()).memory_maps()]
        assert not [path for path in loaded if any(name in path for name in embedding.LIBRARIES)]


def test_a_literal_hit_comes_first(machine, fetched):
    session = machine.session()
    session.prompt("run it")
    session.tool(result="KeyError: retry_budget_x9 automobile")
    session.stop()
    for text in ("a car", "The retry budget is how often we retry, and a failure is an error"):
        machine.ctl("remember", text)
    embed(machine)
    until(lambda: len(found(machine, "automobile")) == 2)
    for query in ("automobile", "retry_budget_x9", "where is retry_budget_x9 raised?"):
        assert "KeyError" in found(machine, query)[0], query


def test_an_entry_without_its_vector_is_not_punished(machine, fetched):
    for text in ("The deploy is slow", "Deploys wait for the release train", CAR):
        machine.ctl("remember", text)
    embed(machine)
    (embedder,) = workers(psutil.Process(machine.pid()))
    assert embedder.nice() == service.EMBEDDER_NICENESS
    by_meaning(machine, PARAPHRASE)
    embedder.suspend()
    try:
        machine.ctl("remember", "The deploy needs a signed tag")
        assert "signed tag" in found(machine, "deploy signed tag")[0]
        assert "on, 1 to embed" in machine.ctl("status").stdout
    finally:
        embedder.resume()
    until(lambda: len(stored(machine)) == 4)


def test_erasure_and_switching_off_leave_no_vector(machine, fetched):
    session = machine.session().turn(CAR, "").turn("rename the billing table", "")
    embed(machine)
    erased, kept = stored(machine)
    assert by_meaning(machine, PARAPHRASE) and all(on_disk(machine, data) for data in erased)
    machine.ctl("redact", session.id, "--turns", "1")
    assert not any(on_disk(machine, data) for data in erased)
    assert stored(machine) == [kept] and found(machine, PARAPHRASE) == []
    machine.ctl("semantic", "off")
    assert not on_disk(machine, kept[0]) and not workers(psutil.Process(machine.pid()))


def test_workers_leave_when_idle_and_embedding_resumes(machine, fetched, daemon, monkeypatch):
    monkeypatch.setattr(service, "EMBEDDER_IDLE_SECONDS", 0.05)
    monkeypatch.setattr(service, "COMPARER_IDLE_SECONDS", 0.05)
    machine.ctl("remember", CAR)
    embed(machine)
    before = by_meaning(machine, PARAPHRASE)
    until(lambda: not workers(psutil.Process()))
    daemon.restart()
    machine.ctl("remember", "Puppies need a walk twice a day")
    until(lambda: len(stored(machine)) == 2)
    machine.ctl("index", "rebuild", "--semantic")
    assert by_meaning(machine, PARAPHRASE) == before


def test_a_broken_model_is_named_and_words_still_work(machine, fetched):
    machine.ctl("remember", CAR)
    assert embedding.TOKENIZER in machine.json("semantic", "on", "--model", machine.project, code=1)["error"]
    (fetched / embedding.NETWORK).write_bytes(b"not a model")
    machine.ctl("semantic", "on")
    assert "the model failed" in machine.json("index", "wait", "--semantic", code=1)["error"]
    assert any("words alone" in finding for finding in machine.json("status")["findings"])
    assert CAR in found(machine, "cold weather")[0]
    shutil.copy(tools.require("model").parent / embedding.NETWORK, fetched / embedding.NETWORK)
    embed(machine)
    assert machine.json("status")["findings"] == [] and by_meaning(machine, PARAPHRASE)


def test_without_the_extra_the_next_step_is_named(machine):
    without = "import sys; sys.modules['onnxruntime'] = None; from neosianctl.main import main; main()"
    done = machine.run(BIN / "python", "-c", without, "semantic", "on")
    assert done.returncode == 1 and "make install" in done.stderr
