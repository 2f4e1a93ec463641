"""The one error that crosses the socket, and its codes. A code is never reused."""

CODES = {
    "value_error": "An argument is missing, mistyped or past a limit",
    "forbidden": "The caller may not do this",
    "memory_scope_invalid": "A scope is outside the grammar",
    "memory_path_invalid": "A path is outside the grammar, the mounts or the store",
    "memory_actor_invalid": "An actor is outside the grammar",
    "memory_document_not_found": "No live document has this path",
    "memory_conflict": "The document is not in the state that the write expects",
    "memory_format_unsupported": "A document cannot be read",
    "memory_read_only_mount": "The mount refuses writes",
    "memory_edit_only_mount": "The mount refuses new paths, deletes and renames",
    "agent_conversation_id_invalid": "A conversation id is outside the grammar",
    "agent_conversation_format_unsupported": "A conversation cannot be read",
    "agent_conversation_conflict": "The conversation already holds turns",
    "agent_configuration_error": "A setting is wrong or a capability is missing",
    "not_found": "The session, turn or message does not exist",
    "store_unavailable": "The store is locked, full or damaged",
    "daemon_unavailable": "No daemon answered",
    "daemon_outdated": "The daemon is older than its client and is making way for a new one",
    "protocol_error": "The frame is malformed, too large or of another protocol",
    "internal_error": "A fault in the daemon; its log has the place",
}


class Refusal(Exception):
    """A request that was not carried out: what went wrong, and what to do next."""

    def __init__(
        self, code: str, message: str, hint: str | None = None, details: dict[str, object] | None = None
    ) -> None:
        super().__init__(f"[{code}] {message}")
        self.code = code
        self.message = message
        self.hint = hint
        self.details = details or {}

    def fields(self) -> dict[str, object]:
        return {"code": self.code, "message": self.message, "hint": self.hint, "details": self.details}
