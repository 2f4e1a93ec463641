"""Turns, shortened for a model: where a session left off, and a turn in a line or in full."""

from collections.abc import Iterator, Sequence

from neosiand.core.render import brief, label, quote, quote_line
from neosiand.model.tools import files_touched, subject_of
from neosiand.model.turns import Round, Turn
from neosiand.protocol.text import counted

SHORTEST_REQUEST = 12
MOST_FILES = 12
MOST_FAILURES = 3
MOST_ROUNDS = 30
ENDINGS = {"interrupted": "was interrupted", "failed": "ended in an error", "continued": "goes on in the next"}


def left_off(turns: Sequence[Turn], worktree: str | None, scale: float) -> Iterator[str]:
    """Blocks about a session's first and last turns, most useful first. Their size is bounded, whatever they hold."""
    asked = [request for turn in turns for request in turn.said("user")]
    # Of the requests in between, a mere "ok" or "go on" says nothing.
    between = [request for request in asked[1:-1] if len(request) > SHORTEST_REQUEST][-2:]
    if requests := [*asked[:1], *between, *asked[1:][-1:]]:
        yield _block("First and last requests:", [quote_line(request, int(400 * scale)) for request in requests])
    if answers := [answer for turn in turns for answer in turn.said("assistant")]:
        yield _block("Last answer:", [quote(answers[-1], int(1200 * scale))])
    if turns and turns[-1].status in ENDINGS:
        yield f"The last turn {ENDINGS[turns[-1].status]}."
    rounds = [done for turn in turns for done in turn.rounds()]
    changed, read = _files(rounds, worktree)
    if changed:
        yield _block("Files changed:", [_file_list(changed)])
    if failures := _failures(rounds):
        yield _block("Failed:", [f"> {line}" for line in failures[-MOST_FAILURES:]])
    if read:
        yield _block("Files read:", [_file_list(read)])


def in_a_line(turn: Turn) -> str:
    if turn.redacted:
        return f"[{turn.turn}] [redacted]"
    parts = [f"USER: {brief(text, 400)}" for text in turn.said("user")[:2]]
    if calls := sum(len(message.tool_calls) for message in turn.messages):
        parts.append(counted(calls, "tool call"))
    parts += [f"AGENT: {brief(text, 200)}" for text in turn.said("assistant")[-1:]]
    return f"> [{turn.turn}] {' | '.join(parts)}"


def in_detail(turn: Turn, width: int) -> str:
    """Prompts and answers up to `width` each, and a line for each of the last tool calls."""
    if turn.redacted:
        return f"Turn {turn.turn}: [redacted]"
    lines = [f"Turn {turn.turn}" + (f", which {ENDINGS[turn.status]}:" if turn.status in ENDINGS else ":")]
    if prompts := turn.said("user"):
        lines += ["USER:", quote("\n\n".join(prompts), width)]
    if rounds := list(turn.rounds()):
        lines.append("TOOLS:" if len(rounds) <= MOST_ROUNDS else f"TOOLS (the last {MOST_ROUNDS} of {len(rounds)}):")
        lines += [f"> {_round_line(done)}" for done in rounds[-MOST_ROUNDS:]]
    if answers := turn.said("assistant"):
        lines += ["AGENT:", quote("\n\n".join(answers), width)]
    return "\n".join(lines)


def _block(heading: str, lines: list[str]) -> str:
    return "\n".join([heading, *lines])


def _round_line(done: Round) -> str:
    result = brief(done.result.text, 140) if done.result else "no result"
    return f"{label(done.call.name)}({brief(subject_of(done.call), 100)}) {'FAILED' if done.failed else '→'} {result}"


def _files(rounds: list[Round], worktree: str | None) -> tuple[list[str], list[str]]:
    """Changed and only read, latest first."""
    touched = {path.removeprefix(f"{worktree}/"): changed for path, changed in files_touched(reversed(rounds)).items()}
    return [path for path in touched if touched[path]], [path for path in touched if not touched[path]]


def _file_list(paths: list[str]) -> str:
    more = f" and {len(paths) - MOST_FILES} more" if len(paths) > MOST_FILES else ""
    return f"> {', '.join(brief(path, 80) for path in paths[:MOST_FILES])}{more}"


def _failures(rounds: list[Round]) -> list[str]:
    """Each call that failed, once, noting whether it worked when it was tried again."""
    failed: dict[tuple[str, str], tuple[Round, bool]] = {}
    for done in rounds:
        if done.failed or failed:
            key = done.call.name, subject_of(done.call)
            if done.failed:
                failed.pop(key, None)
                failed[key] = done, False
            elif key in failed:
                failed[key] = failed[key][0], True
    ordered = sorted(failed.values(), key=lambda pair: not pair[1])[-MOST_FAILURES:]
    return [_round_line(done) + " (it worked later)" * mended for done, mended in ordered]
