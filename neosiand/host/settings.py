"""`<home>/neosiand.toml`. Changes apply at once, whoever makes them."""

import os
from functools import lru_cache
from typing import Any

from neosiand.host import disk
from neosiand.protocol.errors import Refusal

DEFAULTS: dict[str, dict[str, Any]] = {
    "cache": {"on": False, "api": False, "session_cap": 6, "total_cap": 20},
    "capture": {"off": []},
    "context": {"style": "sections"},
    "recall": {"at_prompt": True},
    "reminders": {"desktop": True},
    "semantic": {"on": False, "model": ""},
}
CHOICES = {"context.style": ["sections", "xml", "prose", "minimal"]}


def read_settings(path: str) -> dict[str, dict[str, Any]]:
    """Every section and key, with defaults filled in."""
    data = disk.read(path)
    return _parse(path, data) if data else DEFAULTS


def write_setting(path: str, section: str, key: str, value: object) -> None:
    """Change one key, and keep the file's comments and layout."""
    import tomlkit  # slow to import, and only the daemon writes

    read_settings(path)
    document = tomlkit.parse((disk.read(path) or b"").decode("utf-8-sig"))
    document.setdefault(section, tomlkit.table())[key] = value
    disk.replace(path, tomlkit.dumps(document).encode())


@lru_cache(maxsize=4)
def _parse(path: str, data: bytes) -> dict[str, dict[str, Any]]:
    import tomllib

    def wrong(cause: str) -> Refusal:
        return Refusal("agent_configuration_error", f"{os.path.basename(path)}: {cause}", f"correct {path}")

    try:
        given = tomllib.loads(data.decode("utf-8-sig"))
    except ValueError as error:
        raise wrong(str(error)) from None
    for section, table in given.items():
        if section not in DEFAULTS or not isinstance(table, dict):
            raise wrong(f"unknown section {section!r}; the sections are {', '.join(DEFAULTS)}")
        for key, value in table.items():
            if key not in DEFAULTS[section]:
                raise wrong(f"unknown key {key!r} in [{section}]; the keys are {', '.join(DEFAULTS[section])}")
            if value not in CHOICES.get(f"{section}.{key}", [value]):
                raise wrong(f"{section}.{key} must be one of {', '.join(CHOICES[f'{section}.{key}'])}")
            kind = type(DEFAULTS[section][key])
            if type(value) is not kind or (kind is list and not all(isinstance(item, str) for item in value)):
                raise wrong(f"{section}.{key} must be {'a list of strings' if kind is list else kind.__name__}")
    return {section: defaults | given.get(section, {}) for section, defaults in DEFAULTS.items()}
