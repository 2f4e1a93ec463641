"""A store with what is derived from it: the one thing that each feature is given."""

from dataclasses import dataclass

from neosiand.core.projects import Projects
from neosiand.index.service import Index
from neosiand.model.time import Clock
from neosiand.protocol.address import Home
from neosiand.store.interface import Store


@dataclass(frozen=True)
class Workspace:
    home: Home
    clock: Clock
    store: Store
    index: Index
    projects: Projects
