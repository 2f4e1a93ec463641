"""The real programs that the tests run: pinned copies of our own, in `.tools/`.

`python -m tests.support.tools` installs those that are missing.
"""

import os
import platform
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from neosiand.host import embedding
from neosiand.protocol.errors import Refusal

CHECKOUT = Path(__file__).resolve().parents[2]
FOLDER = CHECKOUT / ".tools"


class Unavailable(Exception):
    """Why a tool cannot be installed on this machine."""


@dataclass(frozen=True)
class Tool:
    package: str
    version: str
    executable: str  # a pattern below the tool's folder

    @property
    def folder(self):
        return FOLDER / f"{self.package.rpartition('/')[2]}-{self.version}"

    def find(self):
        """The executable, once an installation has finished."""
        return min(self.folder.glob(self.executable), default=None) if (self.folder / "installed").exists() else None

    def install(self):
        shutil.rmtree(self.folder, ignore_errors=True)
        self.folder.mkdir(parents=True)
        self.fetch()
        executable = min(self.folder.glob(self.executable), default=None)
        if executable is None:
            raise Unavailable("the package has no program for this platform")
        (self.folder / "installed").touch()


class NpmTool(Tool):
    def fetch(self):
        if not shutil.which("npm"):
            raise Unavailable("npm is not on PATH")
        options = ["--ignore-scripts", "--no-audit", "--no-fund", "--no-package-lock"]
        run("npm", "install", "--prefix", self.folder, *options, f"{self.package}@{self.version}")


class PythonTool(Tool):
    def fetch(self):
        run(newer_python(), "-m", "venv", self.folder)
        run(self.folder / "bin/python", "-m", "pip", "install", "--quiet", f"{self.package}=={self.version}")


class Model(Tool):
    def fetch(self):
        try:
            embedding.fetch(str(self.folder))
        except Refusal as refusal:
            raise Unavailable(refusal.message) from refusal


def node_package():
    """The package with this platform's binary, which the package `node` would fetch in an install script."""
    processor = {"x86_64": "x64", "aarch64": "arm64"}.get(platform.machine(), platform.machine())
    return f"node{'-bin' if (sys.platform, processor) == ('darwin', 'arm64') else ''}-{sys.platform}-{processor}"


def bun_platform():
    """OpenCode's own package would install four builds of its binary."""
    return f"{sys.platform}-{'x64-baseline' if platform.machine() == 'x86_64' else 'arm64'}"


TOOLS = {
    # The platform package's native binary needs neither Node nor an install script.
    "claude": NpmTool("@anthropic-ai/claude-code", "2.1.358", "node_modules/@anthropic-ai/claude-code-*/claude"),
    "codex": NpmTool("@openai/codex", "0.177.4", "node_modules/@openai/codex-*/vendor/*/bin/codex"),
    "conformance": NpmTool("@modelcontextprotocol/conformance", "0.1.16", "node_modules/.bin/conformance"),
    "node": NpmTool(node_package(), "22.24.0", "node_modules/node-*/bin/node"),  # conformance needs 22
    "pi": NpmTool("@earendil-works/pi-coding-agent", "1.11.0", "node_modules/.bin/pi"),
    "opencode1": NpmTool(f"opencode-{bun_platform()}", "1.19.5", "node_modules/opencode-*/bin/opencode"),
    "opencode2": NpmTool(f"@opencode/cli-{bun_platform()}", "2.2.5", "node_modules/@opencode/cli-*/bin/opencode"),
    "model": Model(embedding.REPOSITORY, "main", embedding.TOKENIZER),
    "neosian": PythonTool("neosian", "1.12.2", "bin/neosian"),
}


def run(*command):
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)
    if done.returncode:
        raise Unavailable(f"`{' '.join(map(str, command))}` failed:\n{done.stderr.strip()[-2000:]}")
    return done.stdout


def newer_python():
    """Python 3.12 or later. Each candidate is run, because a pyenv shim can exist and still refuse."""
    candidates = [shutil.which(f"python3{minor}") for minor in (".12", ".13", ".14", "")] + [sys.executable]
    if shutil.which("pyenv"):
        candidates += sorted(Path(run("pyenv", "root").strip()).glob("versions/3.*/bin/python3"))
    for candidate in filter(None, candidates):
        check = [candidate, "-c", "import sys, ensurepip; sys.exit(sys.version_info < (3, 12))"]
        if subprocess.run(check, capture_output=True, check=False).returncode == 0:
            return candidate
    raise Unavailable("it needs Python 3.12 or later, on PATH or in pyenv")


def in_ci():
    return os.environ.get("CI") == "true"


def require(name):
    """The tool's executable. Without it a test is skipped, or fails in CI."""
    import pytest

    tool = TOOLS[name]
    if executable := tool.find():
        return executable
    reason = f"{tool.package} {tool.version} is not installed: run `python -m tests.support.tools`"
    return pytest.fail(reason) if in_ci() else pytest.skip(reason)


def main():
    missing = False
    for tool in TOOLS.values():
        if tool.find():
            continue
        print(f"Installing {tool.package} {tool.version} into {tool.folder}", flush=True)
        try:
            tool.install()
        except Unavailable as reason:
            missing = True
            outcome = "CI needs it" if in_ci() else "its tests will be skipped"
            print(f"Cannot install {tool.package} ({outcome}): {reason}", file=sys.stderr)
    return int(missing and in_ci())


if __name__ == "__main__":
    sys.exit(main())
