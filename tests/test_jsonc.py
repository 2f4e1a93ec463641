import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from neosianctl.setup import jsonc

texts = st.text('ab/*,]}"\\\n é', max_size=5)
values = st.recursive(
    st.none() | st.integers(2, 5) | texts,
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.sampled_from(["a", "b", "//", ","]), inner),
    max_leaves=12,
)
gaps = st.sampled_from(["", "", " ", "\n  ", "\r\n\t", ' // "NOTE, ]\n', "/* NOTE } // */"])


def saved(value, draw):
    """The value as a person might have typed it."""
    if isinstance(value, dict):
        members = [f"{saved(key, draw)}:{saved(item, draw)}" for key, item in value.items()]
    elif isinstance(value, list):
        members = [saved(item, draw) for item in value]
    else:
        return draw(gaps) + json.dumps(value) + draw(gaps)
    body = ",".join(members) + ("," if members and draw(st.booleans()) else "") + draw(gaps)
    return draw(gaps) + ("{%s}" if isinstance(value, dict) else "[%s]") % body + draw(gaps)


@given(values, values, st.data())
def test_any_file_can_become_any_value(old, new, data):
    file = saved(old, data.draw).encode()
    assert jsonc.loads(file) == old
    assert jsonc.rewrite(file, old) == file
    assert jsonc.loads(jsonc.rewrite(file, new)) == new


@given(st.lists(values, min_size=1, max_size=4), values, st.data())
def test_adding_keeps_every_byte_in_order(items, added, data):
    file = saved({"a": items}, data.draw).encode()
    result = iter(jsonc.rewrite(file, {"a": [*items, added], "new": added}))
    assert all(byte in result for byte in file)


@given(st.text('{}[]",:/*\\\n 1a', max_size=14))
def test_junk_is_edited_or_refused(text):
    try:
        result = jsonc.rewrite(text.encode(), {"a": [1]})
    except ValueError:
        return
    assert jsonc.loads(result) == {"a": [1]}


@pytest.mark.parametrize(
    ("before", "wanted", "after"),
    [
        ("", {"a": 1}, '{\n  "a": 1\n}\n'),
        ("// mine", {"a": 1}, '// mine\n{\n  "a": 1\n}\n'),
        ('{"a": 1}', {"a": 1, "b": [2]}, '{"a": 1, "b": [2]}'),
        ('{\n\t"a": 1 // one\n}', {"a": 1, "b": [2]}, '{\n\t"a": 1, // one\n\t"b": [\n\t\t2\n\t]\n}'),
        ('\ufeff{\r\n    "a": 1,\r\n}', {"a": 1, "ë": 2}, '\ufeff{\r\n    "a": 1,\r\n    "ë": 2,\r\n}'),
        ('{\n  "a": 1, // one\n  "b": 2\n}', {"a": 1}, '{\n  "a": 1 // one\n}'),
        ('{\r\n  "a": 1,\r\n  "b": 2\r\n}', {"b": 2}, '{\r\n  "b": 2\r\n}'),
        ('[{"a": 1}, {"b": 1.50 /* kept */, "c": 3}]', [{"b": 1.5}], '[{"b": 1.50 /* kept */ }]'),
    ],
)
def test_an_edit_follows_the_layout_of_the_file(before, wanted, after):
    assert jsonc.rewrite(before.encode(), wanted).decode() == after


def test_bytes_that_are_not_utf8_survive():
    assert jsonc.rewrite(b'// Zo\xeb\n{"a": 1}', {"a": 2}) == b'// Zo\xeb\n{"a": 2}'


@pytest.mark.parametrize("text", ['{"a": 1} /* open', '{"a": ', "{'a': 1}", "[" * 100_000, '{"a": 1, "a": 2}'])
def test_a_file_that_cannot_be_edited_is_refused(text):
    with pytest.raises(ValueError, match=r"line 1|too deeply|repeated key"):
        jsonc.rewrite(text.encode(), {})
