"""Questions for a person at a terminal. The end of input always means no."""

import sys

from neosianctl.output import say


def has_terminal() -> bool:
    return sys.stdin.isatty() and sys.stdout.isatty()


def agrees(question: str) -> bool:
    while (answer := _ask(f"{question} [Y/n] ")) not in ("", "y", "yes", "n", "no"):
        pass
    return not answer.startswith("n")


def checklist(title: str, lines: dict[str, str]) -> list[str]:
    """The keys of the lines that stay ticked."""
    numbered, ticked = {str(number): key for number, key in enumerate(lines, 1)}, set(lines)
    while lines:
        say(title)
        for number, key in numbered.items():
            say(f"  {number} [{'x' if key in ticked else ' '}] {lines[key]}")
        answer = _ask("Enter accepts, a number ticks or unticks, n takes none: ")
        if answer in ("n", "no"):
            return []
        if answer in ("", "y", "yes"):
            break
        ticked ^= {numbered[word] for word in answer.replace(",", " ").split() if word in numbered}
    return [key for key in lines if key in ticked]


def _ask(question: str) -> str:
    try:
        return input(question).strip().lower()
    except EOFError:
        return "n"
