import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from renalcast.api.splitting import split_batch
from renalcast.errors import InvalidRequest

TEXT = st.text('ab"\\],}{ é\n')
VALUES = st.recursive(
    st.none() | st.integers() | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=8,
)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(VALUES, max_size=4), st.sampled_from([None, 0, "\t"]), st.booleans())
def test_the_pieces_are_what_a_whole_parse_finds(requests, indent, escaped):
    body = json.dumps({"requests": requests}, indent=indent, ensure_ascii=escaped)
    assert [json.loads(piece) for piece in split_batch(f" {body}\r\n".encode(), 4)] == requests


@pytest.mark.parametrize(
    ("body", "field"),
    [
        (b'{"requests": [{},]}', "body"),
        (b'{"requests": [{} {}]}', "body"),
        (b'{"requests": [{}]', "body"),
        (b'{"requests": [{}]} x', "body"),
        (b'{"requests": [{}], "model": "kidney"}', "requests"),
        (b'{"requests": [{}], "requests": [{}]}', "requests"),
        (b'{"requests": [1, 2, 3]}', "requests"),
    ],
)
def test_nothing_is_dropped_from_a_faulty_batch(body, field):
    with pytest.raises(InvalidRequest) as refusal:
        split_batch(body, 2)
    assert refusal.value.field == field
