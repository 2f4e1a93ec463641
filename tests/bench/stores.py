"""Format-1 stores of any size, the same for the same interpreter, cached under `.tools/`.

Tool results are slices of the standard library, and prompts and answers are its prose, so words have a natural
distribution. A turn averages about 7 KB, and one of the twenty projects holds a third of everything.
"""

import json
import random
import re
import shutil
import sysconfig
import uuid
from datetime import UTC, datetime, timedelta
from functools import cache
from pathlib import Path

from tests.support import tools

PROJECTS = [f"proj{number:02}" for number in range(20)]
MAIN_PROJECT = PROJECTS[0]
AGENTS = ["claude-code", "codex", "opencode", "pi"]
SKIPPED = {"site-packages", "test", "tests", "idlelib", "lib2to3", "encodings"}
SENTENCE = re.compile(r"[A-Z][a-z]+(?:[ \n]+[\w,'()-]+){6,30}\.")


@cache
def _library():
    root = Path(sysconfig.get_path("stdlib"))
    names = sorted(path.relative_to(root) for path in root.rglob("*.py"))
    files = [(str(name), (root / name).read_text(errors="replace")) for name in names if not SKIPPED & set(name.parts)]
    files = [(name, code) for name, code in files if len(code) > 4000]
    return files, [" ".join(sentence.split()) for _, code in files for sentence in SENTENCE.findall(code)]


class Text(random.Random):
    """Seeded slices of real code and prose."""

    def prose(self, fewest, most):
        return " ".join(self.choices(_library()[1], k=self.randint(fewest, most)))

    def code(self):
        """A file's name and a part of it."""
        name, code = self.choice(_library()[0])
        start = self.randrange(len(code) - 2000)
        return name, code[start : start + int(self.lognormvariate(6.6, 1.1))]

    def project(self):
        return MAIN_PROJECT if self.random() < 0.3 else self.choice(PROJECTS)


def cached_store(turns):
    """The store's folder, and what a check may expect of its main project."""
    root = tools.FOLDER / "stores" / str(turns)
    facts = root.with_suffix(".json")
    if not facts.exists():
        shutil.rmtree(root, ignore_errors=True)
        facts.write_text(json.dumps(_generate(root, turns)))
    return root, json.loads(facts.read_text())


def _generate(root, turns):
    text, at, step = Text(1), datetime(2025, 1, 1, tzinfo=UTC), timedelta(days=600) / turns
    facts, written = {}, 0
    while written < turns:
        session, agent = str(uuid.UUID(int=text.getrandbits(128), version=4)), text.choice(AGENTS)
        project, started, rows = text.project() if written else MAIN_PROJECT, at, []
        for turn in range(1, min(text.randint(3, 37), turns - written) + 1):
            messages = _turn(text)
            if not facts:
                facts["rare"] = {"word": f"fxnlj_{text.getrandbits(32):08x}", "conversation": session, "turn": turn}
                messages[-2]["content"] += f"\nKeyError: {facts['rare']['word']}\n"
            at += step
            row = {"neosian_format": 1, "turn": turn, "created_at": _stamp(at), "messages": messages}
            rows.append(_line(row | {"actor": f"{agent}:{session}"}))
        _write(root / "conversations" / session / "turns.jsonl", "".join(rows))
        prompt = messages[0]["content"][:120]
        body = (
            f"# {agent} session {session}\n\n- agent: {agent}\n- conversation: {session}\n"
            f"- started: {_stamp(started)}\n- last prompt: {prompt}\n- turns: {len(rows)}\n"
        )
        _document(root, project, f"sessions/{session}", body, f"{agent}:{session}#{len(rows)}", at)
        if project == MAIN_PROJECT:
            facts["latest"] = {"conversation": session, "prompt": prompt}
        written += len(rows)
    for number in range(turns // 10):
        path = f"{text.choice(['notes', 'decisions', 'conventions'])}/topic-{number}"
        _document(root, text.project(), path, text.prose(3, 20) + "\n", "cli:local", at - step * text.randrange(turns))
    return facts


def _turn(text):
    messages = [_message("user", text.prose(1, 3))]
    for _ in range(text.randint(1, 6)):
        name, code = text.code()
        call = {"id": f"toolu_{text.getrandbits(64):016x}", "name": "Read", "arguments": {"file_path": name}}
        messages += [_message("assistant", None, [call]), _message("tool", code, answers=call["id"])]
    return [*messages, _message("assistant", text.prose(2, 8))]


def _message(role, content, calls=(), answers=None):
    return {"role": role, "content": content, "reasoning": None, "tool_calls": calls, "tool_call_id": answers}


def _document(root, project, path, body, actor, at):
    scope = root / "user%3Aada" / f"proj%3A{project}"
    header = f"neosian_format: 1\nversion: 1\ncreated_at: '{_stamp(at)}'\nupdated_at: '{_stamp(at)}'\nactor: {actor}"
    _write(scope / "documents" / f"{path}.md", f"---\n{header}\n---\n{body}")
    row = {"neosian_format": 1, "path": path, "version": 1, "action": "created", "content": body, "actor": actor}
    _write(scope / "versions" / f"{path}.jsonl", _line(row | {"created_at": _stamp(at), "redacted": False}))


def _stamp(at):
    return at.strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def _line(row):
    return json.dumps(row, separators=(",", ":")) + "\n"


def _write(file, text):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text, encoding="utf-8")
