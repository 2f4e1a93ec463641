"""Skills: notes at `skills/<name>` with a description in their frontmatter. As instructions, they go unquoted."""

from typing import NamedTuple

from msgspec import Struct

from neosiand.core.caller import Caller
from neosiand.core.operations import Access, Answer, Request, as_json, operation
from neosiand.core.render import brief, verbatim
from neosiand.core.workspace import Workspace
from neosiand.memory.heat import Heat
from neosiand.memory.places import Place, locate
from neosiand.model import frontmatter
from neosiand.protocol.errors import Refusal
from neosiand.store.interface import readable

FOLDER = "skills/"
LONGEST_DESCRIPTION = 1024
BUILT_IN = {
    "handoff": (
        "Leave a note so that another session, in any client, can carry this work on",
        "Call the `handoff` tool once, with a note of at most 2,048 characters for an agent that has seen nothing of "
        "this session. Give, in this order: the goal; what is done and how you know; the very next step; what failed "
        "or is undecided; the files that matter. Put lasting facts in memory, not in the note, and no secret in "
        "either. Then tell the user that they can say “continue” in the next session.",
    ),
}


class Skill(Struct, omit_defaults=True):
    name: str
    description: str | None = None
    error: str | None = None
    path: str | None = None
    version: int | None = None


class SkillList(Struct):
    skills: list[Skill]


class LoadRequest(Request):
    name: str


class _Loaded(NamedTuple):
    skill: Skill
    body: str


class Skills:
    def __init__(self, workspace: Workspace, heat: Heat) -> None:
        self._workspace, self._heat = workspace, heat

    @operation("skills", Access.READ)
    def skills(self, caller: Caller, request: Request) -> SkillList:
        """In mount order, then the built-in ones."""
        mounts = self._workspace.projects.view(caller).mounts
        with self._workspace.index.reading() as catalog:
            places = [Place(mount, path) for mount in mounts for path, _ in catalog.below(mount.scope, FOLDER)]
        stored = [loaded.skill for place in places if (loaded := self._load(place))]
        return SkillList([*stored, *(Skill(name, about) for name, (about, _) in BUILT_IN.items())])

    @operation("skills.text", Access.READ)
    def skills_text(self, caller: Caller, request: Request) -> Answer:
        return as_json(self.skills(caller, request).skills)

    @operation("skill", Access.READ)
    def load(self, caller: Caller, request: LoadRequest) -> Answer:
        view, name, store = self._workspace.projects.view(caller), request.name.strip(), self._workspace.store
        places = [locate(view, name)] if "/" in name else [Place(mount, FOLDER + name) for mount in view.mounts]
        for place in places:
            if loaded := self._load(place := place.found_by(lambda *key: readable(store, *key))):
                if loaded.skill.error:
                    raise Refusal("value_error", f"{loaded.skill.path} is no skill: {loaded.skill.error}", "edit it")
                self._heat.note(*place.key, caller.session or caller.reader, self._workspace.clock())
                return Answer(verbatim(loaded.body.strip()), f"{loaded.skill.path} (version {loaded.skill.version})")
        if built_in := BUILT_IN.get(name.removeprefix("builtin:")):
            return Answer(built_in[1])
        raise Refusal("not_found", f"no skill {name[:140]!r}", "list_skills names them")

    def _load(self, place: Place) -> _Loaded | None:
        name = place.path.removeprefix(FOLDER)
        note = readable(self._workspace.store, *place.key) if name != place.path and "/" not in name else None
        if note is None or note.redacted:
            return None
        skill, (fields, body) = Skill(name, path=str(place), version=note.version), frontmatter.of_note(note.content)
        if not isinstance(description := fields.get("description"), str) or not description.strip():
            skill.error = "it needs frontmatter with a description, between two `---` lines at its top"
        elif "name" in fields and _plain(str(fields["name"])) not in (_plain(name), _plain(name.removesuffix(".md"))):
            skill.error = f"the name in its frontmatter is not {name}"
        else:
            skill.description = brief(description, LONGEST_DESCRIPTION)
        return _Loaded(skill, body)


def _plain(name: str) -> str:
    return "".join(filter(str.isalnum, name.casefold()))
