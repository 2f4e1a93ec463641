"""Shell completion. The shell asks at each Tab, and the answer comes from the verb's own parser."""

import argparse
from collections.abc import Callable
from typing import Any, NoReturn

from neosianctl.command import Command
from neosianctl.main import VERBS, function_of
from neosianctl.output import emit

SCRIPTS = {
    "bash": """\
_neosianctl() {
    local IFS=$' \\n'
    local typed="${COMP_WORDS[*]:1:COMP_CWORD-1}"
    COMPREPLY=($(compgen -W "$(neosianctl completion bash --after="$typed")" -- "${COMP_WORDS[COMP_CWORD]}"))
}
complete -o default -F _neosianctl neosianctl""",
    "zsh": """\
_neosianctl() {
    compadd -- ${(f)"$(neosianctl completion zsh --after="${words[2,CURRENT-1]}")"} || _files
}
compdef _neosianctl neosianctl""",
    "fish": """\
function __neosianctl
    set -l typed (commandline -opc)
    set -e typed[1]
    neosianctl completion fish --after="$typed"
end
complete -c neosianctl -f -a '(__neosianctl)'
complete -c neosianctl -F -n 'not __neosianctl | string length -q'""",
}


class _Declared(Exception):
    """Carries a verb's arguments out of it, before it does anything."""

    def __init__(self, actions: list[argparse.Action], typed: list[str]) -> None:
        self.actions, self.typed = actions, typed


class _Listening(Command):
    def parse_known_args(self, *arguments: Any, **more: Any) -> NoReturn:
        raise _Declared(self._actions, self.arguments)

    def subcommand(self, functions: dict[str, Callable[[Command], int | None]]) -> int | None:
        if function := functions.get(next(iter(self.arguments), "")):
            return function(_Listening(self.verb, "", self.arguments[1:]))
        return super().subcommand(functions)


def do_completion(command: Command) -> None:
    """Print the script that completes verbs, flags and their values. Load it from your shell's start-up file:

      bash, zsh   eval "$(neosianctl completion bash)", or zsh after compinit
      fish        neosianctl completion fish | source

    example: neosianctl completion bash
    """
    command.add_argument("shell", choices=list(SCRIPTS))
    command.option("--after", "WORDS", "print what may follow these words; the script uses this")
    options = command.parse()
    if options.after is None:
        return emit({"script": SCRIPTS[options.shell]}) if options.json else print(SCRIPTS[options.shell])
    words = candidates(options.after.split())
    return emit({"words": words}) if options.json else print("".join(f"{word}\n" for word in words), end="")


def candidates(words: list[str]) -> list[str]:
    if words in ([], ["help"]):
        return list(VERBS)
    try:
        if words[0] in VERBS:
            function_of(words[0])(_Listening(words[0], "", words[1:]))
    except _Declared as declared:
        return _following(declared.actions, declared.typed)
    return []


def _following(actions: list[argparse.Action], typed: list[str]) -> list[str]:
    for action in actions:
        if typed and typed[-1] in action.option_strings and action.nargs != 0:
            return list(action.choices or ())
    choices = [list(action.choices or ()) for action in actions if not action.option_strings]
    flags = [flag for action in actions for flag in action.option_strings if flag.startswith("--")]
    return [word for words in choices if not set(words) & set(typed) for word in words] + flags
