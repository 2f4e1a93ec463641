"""`capture on|off`."""

from msgspec import Struct

from neosiand.capture import pauses
from neosiand.capture.recorder import Recorder
from neosiand.core.caller import Caller
from neosiand.core.operations import Access, Request, operation
from neosiand.core.workspace import Workspace
from neosiand.host.checkout import find_checkout
from neosiand.host.settings import read_settings, write_setting
from neosiand.privacy import gate
from neosiand.protocol.errors import Refusal


class CaptureRequest(Request):
    on: bool | None = None


class CaptureState(Struct):
    project: str
    capture: bool
    excluded_by: list[str]


class CaptureSwitch:
    def __init__(self, workspace: Workspace, recorder: Recorder) -> None:
        self._workspace, self._recorder = workspace, recorder

    @operation("capture", Access.OPERATE)
    def capture(self, caller: Caller, request: CaptureRequest) -> CaptureState:
        path, checkout = self._workspace.home.settings, find_checkout(caller.directory)
        entries, own = read_settings(path)["capture"]["off"], gate.entries_for(checkout)
        if request.on is False:
            wanted = list(dict.fromkeys([*entries, *own]))
        elif request.on:  # a folder above stays listed, as it covers other projects too
            wanted = [entry for entry in entries if entry not in own]
        if request.on is not None and wanted != entries:
            pauses.note(self._workspace.home, own, self._workspace.clock(), off=not request.on)
            write_setting(path, "capture", "off", entries := wanted)
        excluded_by, intake = gate.exclusions(entries, caller.directory), self._recorder.intake
        if request.on is False:  # the turn under way is likely the reason
            with intake.transaction():
                for live in list(intake.sessions.values()):
                    if gate.exclusions(entries, live.origin.caller.directory):
                        intake.drop_session(live.id)
            intake.forget()
        if request.on and excluded_by:
            raise Refusal(
                "value_error", f"recording stays off, by the entry {excluded_by[0]!r}", f"remove it from {path}"
            )
        return CaptureState(checkout.folder, not excluded_by, excluded_by)
