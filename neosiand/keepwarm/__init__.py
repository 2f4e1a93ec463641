"""Keeping an idle Claude Code session's prompt cache warm: the rules, the timers and the receipts."""
