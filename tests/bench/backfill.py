"""Importing a history into an empty home: the bench's store, told again as Claude Code's transcripts."""

import json
import os
import shutil
import time
import uuid
from statistics import median, quantiles

from tests.bench import load
from tests.bench.report import Figure
from tests.bench.rows import resident_megabytes, row
from tests.bench.stores import cached_store
from tests.bench.subjects import Ours

MOST_PASSES = 9
MOST_MEGABYTES = 300
FULL_SIZE = 100_000  # the target for time is set at this size; in a small import, starting processes outweighs the work
SAMPLE_SECONDS = 0.05
SAMPLES_A_HOOK = 5


@row
def backfill(bench):
    for full in bench.ours:
        with Ours(full.folder.with_name(f"import-{full.size}"), full.size, full.program.parent, empty=True) as ours:
            yield from _figures(bench, ours)
        shutil.rmtree(ours.folder)


def _figures(bench, ours):
    files = _write_transcripts(ours)
    ours.settle()
    os.sync()
    before = _parsing_seconds(files)
    seconds, peak, hooks = _import(bench, ours)
    parsing = (before + _parsing_seconds(files)) / 2

    size, rare = ours.size, ours.facts["rare"]
    hit = ours.verb("search", rare["word"], "--all-projects")[1]["hits"][0]
    assert (hit["conversation_id"], hit["turn"]) == (rare["conversation"], rare["turn"]), hit
    assert sum(len(ours.turns(file.stem)) for file in files) == size, "turns were lost or doubled"

    target = f"{MOST_PASSES} passes: {MOST_PASSES * parsing:.1f} s" if size >= FULL_SIZE else ""
    yield Figure("Import: one `json.loads` pass over the transcripts", size, parsing, "s")
    yield Figure("Import: until searchable", size, seconds, "s", target, not target or seconds <= MOST_PASSES * parsing)
    yield Figure("Import: peak memory, sampled", size, peak, "MB", f"{MOST_MEGABYTES} MB", peak <= MOST_MEGABYTES)
    bares, times = zip(*hooks, strict=True)
    yield Figure("Import: a tool hook meanwhile", size, median(times), "ms", bare=median(bares))
    if len(times) >= 20:
        yield Figure("Import: a tool hook meanwhile, 95th percentile", size, quantiles(times, n=20)[-1], "ms")


def _import(bench, ours):
    """The seconds, the peak of all the daemon's processes, and pairs of a bare interpreter's and a hook's times."""
    session, peak, samples, hooks = ours.session(), 0, 0, []
    started = time.perf_counter()
    pid = ours.spawn([ours.program, "backfill"])
    while not (ended := os.waitpid(pid, os.WNOHANG))[0]:
        if samples % SAMPLES_A_HOOK == 0:
            use = load.turn_events(ours, session, tools=1)[1]
            hooks.append((ours.clock(*bench.bare)[0], ours.event(use)[0]))
        peak, samples = max(peak, resident_megabytes(ours)), samples + 1
        time.sleep(SAMPLE_SECONDS)
    assert ended[1] == 0, "`backfill` failed"
    ours.settle()
    return time.perf_counter() - started, peak, hooks


def _parsing_seconds(files):
    started = time.perf_counter()
    for file in files:
        with file.open(encoding="utf-8") as lines:
            for line in lines:
                json.loads(line)
    return time.perf_counter() - started


def _write_transcripts(ours):
    store, files = cached_store(ours.size)[0], []
    for listing in store.glob("user*/proj*/documents/sessions/*.md"):
        session, project = listing.stem, listing.parents[2].name.removeprefix("proj%3A")
        common = {"sessionId": session, "cwd": str(ours.folder / project), "isSidechain": False}
        files.append(ours.folder / ".claude/projects" / project / f"{session}.jsonl")
        files[-1].parent.mkdir(parents=True, exist_ok=True)
        with (store / "conversations" / session / "turns.jsonl").open() as log, files[-1].open("w") as transcript:
            transcript.writelines(json.dumps(common | fields) + "\n" for fields in _rows(map(json.loads, log)))
    return files


def _rows(turns):
    previous = None
    for turn in turns:
        for message in map(_message, turn["messages"]):
            link = {"parentUuid": previous, "uuid": (previous := str(uuid.uuid4()))}
            yield link | {"type": message["role"], "timestamp": turn["created_at"], "message": message}


def _message(stored):
    match stored:
        case {"role": "tool", "tool_call_id": call, "content": result}:
            return {"role": "user", "content": [{"type": "tool_result", "tool_use_id": call, "content": result}]}
        case {"tool_calls": [call]}:
            block = {"type": "tool_use", "id": call["id"], "name": call["name"], "input": call["arguments"]}
            return {"role": "assistant", "content": [block]}
        case {"role": "assistant", "content": answer}:
            return {"role": "assistant", "content": [{"type": "text", "text": answer}]}
    return {"role": "user", "content": stored["content"]}
