"""Which git repository a directory belongs to. Git's files are read, and never written."""

import os
import re
from functools import lru_cache
from typing import NamedTuple

from neosiand.host import disk

ROOT_COMMIT_SECONDS = 20
REMOTE = re.compile(r'^\s*\[remote "([^"]+)"\][^\[]*?^\s*url\s*=\s*"?([^\s"]+)', re.MULTILINE | re.IGNORECASE)
ADDRESS = re.compile(r"(?:(?!file:)[\w+]+://(?:.*@)?([^/:]+)(?::\d*)?/|(?:[^/]*@)?([^/:]+):(?!//))(.+)")


class Checkout(NamedTuple):
    folder: str  # the main checkout, or outside git the directory itself
    worktree: str
    git: str | None = None  # the git directory that all worktrees share
    remote: str | None = None
    branch: str | None = None
    inode: int | None = None  # of the git directory, which tells it from a later one in the same place

    @property
    def name(self) -> str:
        return os.path.basename(self.folder)

    def root_commit(self) -> str | None:
        """None outside git and before the first commit."""
        if self.git is None:
            return None
        try:
            # A repository made anew in the same place has a newer `config`, and a first commit adds objects.
            born = os.stat(f"{self.git}/config").st_mtime_ns
            known = _root_commit(self.git, born, 0)
            return known or _root_commit(self.git, born, os.stat(f"{self.git}/objects").st_mtime_ns)
        except OSError:
            return None


def find_checkout(directory: str) -> Checkout:
    directory = worktree = os.path.realpath(directory)
    while (own := _git_directory(worktree)) is None:
        worktree = os.path.dirname(worktree)
        # A repository of dotfiles does not make one project of everything in the user's home.
        if worktree in ("/", os.path.expanduser("~")):
            return Checkout(directory, directory)
    shared = os.path.realpath(os.path.join(own, _text(f"{own}/commondir")))
    if not os.path.isdir(shared):
        shared = own
    if os.path.basename(shared).startswith("."):
        folder = os.path.dirname(shared)
    else:  # a submodule, or a worktree of a bare repository
        folder = worktree if own == shared else shared.removesuffix(".git")
    remotes = dict(reversed(REMOTE.findall(_text(f"{shared}/config"))))
    url = remotes.get("origin") or next(reversed(remotes.values()), "")
    branch = _text(f"{own}/HEAD").partition("ref: refs/heads/")[2]
    return Checkout(folder, worktree, shared, normalise_remote(url), branch or None, os.stat(shared).st_ino)


def normalise_remote(url: str) -> str | None:
    """`host/owner/name`, without scheme, credentials or port. A local path identifies nothing."""
    match = ADDRESS.fullmatch(url)
    if match is None:
        return None
    return f"{match[1] or match[2]}/{match[3].strip('/').removesuffix('.git')}".lower()


def _git_directory(folder: str) -> str | None:
    git = os.path.join(folder, ".git")
    if os.path.isfile(git):
        git = os.path.realpath(os.path.join(folder, _text(git).removeprefix("gitdir:").strip()))
    return git if os.path.isfile(f"{git}/HEAD") else None


def _text(path: str) -> str:
    try:
        return (disk.read(path) or b"").decode("utf-8-sig", "replace").strip()
    except OSError:
        return ""


@lru_cache(maxsize=256)
def _root_commit(git: str, born: int, changed: int) -> str | None:
    import subprocess  # hooks load this module to spool, and rarely come here

    command = ["git", "--git-dir", git, "rev-list", "--max-parents=0", "--first-parent", "HEAD", "--"]
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=ROOT_COMMIT_SECONDS, check=False)
    except subprocess.TimeoutExpired:
        return None
    return done.stdout.partition("\n")[0] or None
