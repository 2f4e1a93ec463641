"""The key with which a client's file states its format, as in `"version": 1`.

The client refuses a file without it, so uninstall may take only one that setup added to the user's own file. Setup
marks that one with a second space. Reformatting loses the mark, and the key then stays.
"""

from neosianctl.setup import hook_table, jsonc


def added(data: bytes, key: str) -> bytes:
    settings = jsonc.loads(data)
    if not isinstance(settings, dict) or settings.get(key, 1) != 1:
        raise ValueError(f'it is not an object with "{key}": 1, the only format that neosiand knows')
    if key in settings:
        return data
    versioned = jsonc.rewrite(data, settings | {key: 1})
    return _marked(key).join(versioned.rsplit(f'"{key}": 1'.encode(), 1)) if data else versioned


def taken_back(data: bytes, key: str) -> bytes:
    """Once the last of our entries has left the file."""
    if _marked(key) not in data or hook_table.OUR_MARK.encode() in data:
        return data
    return jsonc.rewrite(data, jsonc.with_member(jsonc.loads(data), key, None))


def _marked(key: str) -> bytes:
    return f'"{key}":  1'.encode()
