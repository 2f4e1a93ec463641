"""Scores search and recall at the prompt on a model-labelled set, through a real daemon.

Each file of `coding_set/` is a project, with fields apart by `|`:

    note KEY | text
    session
    turn KEY | prompt | command | its error | answer      (the key `-` is evidence for nothing)
    ask KEY | a prompt, for which KEY is the only relevant evidence
    quiet a prompt that should recall nothing

In alphabetical order, the first and third projects are for tuning, and the second and fourth are held out.
"""

import argparse
import json
import tempfile
import time
import uuid
from collections import Counter
from pathlib import Path

from tests.support.machine import Machine

PROJECTS = sorted((Path(__file__).parent / "coding_set").glob("*.txt"))
HALVES = {"tuning": PROJECTS[0::2], "held-out": PROJECTS[1::2]}
DEPTHS = (1, 5, 10)


class Project:
    def __init__(self, machine, file):
        self.folder = machine.folder / file.stem
        self.folder.mkdir()
        self.machine, self.client = machine, machine.client(self.folder)
        self.places, self.prompts = {}, []
        for line in file.read_text(encoding="utf-8").splitlines():
            kind, _, rest = line.partition(" ")
            key, *fields = (field.strip() for field in rest.split("|"))
            if kind == "note":
                self.places[key] = self.client.call("remember", text=fields[0])["path"]
            elif kind == "session":
                session, number = machine.session(self.folder), 0
            elif kind == "turn":
                number += 1
                self.places[key] = f"{session.id} #{number}"
                self.record(session, *fields)
            elif kind == "ask":
                self.prompts.append((fields[0], self.places[key]))
            elif kind == "quiet":
                self.prompts.append((rest, None))

    def send(self, session, event, **fields):
        payload = json.dumps(session.payload(event, **fields)).encode()
        arrival = {"id": uuid.uuid4().hex, "at": time.time_ns() // 1000, "agent": "claude-code", "payload": payload}
        printed = self.client.call("hook", **arrival)
        return json.loads(printed)["hookSpecificOutput"].get("additionalContext", "") if printed else ""

    def record(self, session, prompt, command, error, answer):
        self.send(session, "UserPromptSubmit", prompt=prompt)
        call = {"tool_name": "Bash", "tool_input": {"command": command}, "tool_use_id": uuid.uuid4().hex}
        if error:
            self.send(session, "PostToolUseFailure", **call, error=error)
        elif command:
            self.send(session, "PostToolUse", **call, tool_response="ok")
        self.send(session, "Stop", last_assistant_message=answer)

    def found(self, prompt):
        hits = self.client.call("search", query=prompt, limit=max(DEPTHS))["hits"]
        return [hit.get("reference") or f"{hit['conversation_id']} #{hit['turn']}" for hit in hits]

    def injected(self, prompt):
        """Each prompt opens a session whose turn never ends, so that it does not join the store."""
        context = self.send(self.machine.session(self.folder), "UserPromptSubmit", prompt=prompt)
        return [line[1:].partition("]")[0] for line in context.splitlines() if line.startswith("[")]


def score(projects, verbose):
    count = Counter()
    for project in projects:
        for prompt, evidence in project.prompts:
            injected = project.injected(prompt)
            count.update(injected=len(injected), relevant=evidence in injected)
            if evidence:
                found = project.found(prompt)
                count.update({depth: evidence in found[:depth] for depth in DEPTHS}, asked=1)
            else:
                count.update(quiet=1, spoke=bool(injected))
            if verbose and injected != [evidence] * bool(evidence):
                print("wrong " if injected else "silent", prompt, injected)
    rows = [(f"search, recall at {depth}", depth, "asked") for depth in DEPTHS]
    rows += [
        ("hook, injections that are relevant", "relevant", "injected"),
        ("hook, gives the evidence when there is some", "relevant", "asked"),
        ("hook, speaks when it should not", "spoke", "quiet"),
    ]
    for title, part, whole in rows:
        print(f"{title:45} {count[part] / max(count[whole], 1):6.1%}  ({count[part]:d} of {count[whole]})")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--half", choices=HALVES, default="held-out")
    parser.add_argument("--semantic", action="store_true", help="with embeddings, which fetches the model")
    parser.add_argument("--verbose", action="store_true", help="print the hook's mistakes")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, Machine(folder) as machine:
        projects = {file: Project(machine, file) for file in PROJECTS}
        if options.semantic:
            machine.ctl("semantic", "on")
        machine.ctl("index", "wait", *["--semantic"] * options.semantic)
        print(f"The {options.half} half, model-labelled, {'with embeddings' if options.semantic else 'on words alone'}")
        score([projects[file] for file in HALVES[options.half]], options.verbose)


if __name__ == "__main__":
    main()
