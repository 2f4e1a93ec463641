"""Each client's transcripts as neutral events. Adding a client is one module and one line here."""

from neosiand.backfill.readers import claude_code, codex, cursor, muse_code, opencode, pi
from neosiand.backfill.readers.base import Reader

READERS: dict[str, Reader] = {
    "claude-code": claude_code,
    "codex": codex,
    "opencode": opencode,
    "pi": pi,
    "cursor": cursor,
    "muse-code": muse_code,
}
