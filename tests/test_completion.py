import shutil

import pytest

from neosianctl.commands.completion import candidates
from neosianctl.main import VERBS

ASKING = {
    "bash": 'eval "$(neosianctl completion bash)"; COMP_WORDS=(neosianctl setup --level pr); COMP_CWORD=3; '
    '_neosianctl; echo "${COMPREPLY[@]}"',
    "zsh": 'compdef() { :; }; compadd() { print -l -- ${(M)@:#pr*}; }; eval "$(neosianctl completion zsh)"; '
    "words=(neosianctl setup --level pr); CURRENT=4; _neosianctl",
    "fish": "neosianctl completion fish | source; complete -C 'neosianctl setup --level pr'",
}


def test_every_verb_and_subcommand_offers_its_flags_and_does_nothing(tmp_path):
    assert candidates([]) == list(VERBS)
    for verb in VERBS:
        words = candidates([verb])
        assert "--json" in words
        for word in (word for word in words if not word.startswith("-")):
            assert "--json" in candidates([verb, word])
    assert list(tmp_path.iterdir()) == []


def test_subcommands_and_values_follow_the_parsers():
    assert "create" in candidates(["memory"]) and "--content" in candidates(["memory", "create"])
    assert "install" in candidates(["mcp"]) and "codex" in candidates(["mcp", "install", "--client"])
    assert "stop" in candidates(["daemon"]) and "stop" not in candidates(["daemon", "start"])
    assert candidates(["status", "--root"]) == candidates(["nonsense"]) == []


@pytest.mark.parametrize("shell", ASKING)
def test_the_shell_completes(machine, shell):
    if not (program := shutil.which(shell)):
        pytest.skip(f"{shell} is not installed")
    assert machine.run(program, "-c", ASKING[shell]).stdout == "project\n"
