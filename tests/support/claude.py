"""The real Claude Code, run headless as a scratch user against the mock model."""

import json

from tests.support import tools

OFFLINE = (
    "DISABLE_TELEMETRY",
    "DISABLE_AUTOUPDATER",
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
    "CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL",
)


class Claude:
    def __init__(self, machine, model):
        self.machine = machine
        self.executable = tools.require("claude")
        scratch = machine.folder / "tmp"
        for folder in (scratch, machine.folder / ".claude"):
            folder.mkdir(mode=0o700, exist_ok=True)
        self.env = {
            "ANTHROPIC_BASE_URL": model.url,
            "ANTHROPIC_API_KEY": "sk-ant-dummy-00000000000000000000",
            **dict.fromkeys(("TMPDIR", "CLAUDE_CODE_TMPDIR", "XDG_RUNTIME_DIR"), str(scratch)),
            **dict.fromkeys(OFFLINE, "1"),
        }

    def ask(self, prompt, *arguments, cwd=None):
        """Run one session to its end, and return its id."""
        options = ["--output-format", "json", "--permission-mode", "default", "--allowedTools", "Bash,Write,Agent"]
        done = self.machine.run(self.executable, "-p", prompt, *options, *arguments, cwd=cwd, env=self.env)
        assert done.returncode == 0, done.stdout + done.stderr
        return json.loads(done.stdout)["session_id"]
