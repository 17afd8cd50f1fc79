"""Two payloads have one canonical form exactly when they are the same JSON data."""

import json
from fractions import Fraction

from hypothesis import strategies as st

from actlatch.model.payload import canonical, freeze
from proofs.properties.effort import efforts, for_all

# Values that are easy to confuse, so that two draws often differ in one small way.
CLOSE = [None, True, False, 0, -0.0, 1, 1.0, "1", 0.1, 2**53 + 1, 2.0**53, 1e22, 10**22, 1e23]
CLOSE += [10**23, "", " ", "a", "A", "a ", "\u00e9", "e\u0301", "\\u00e9", "null", '","', [], {}]
KEYS = st.sampled_from(["", "a", "A", "\u00e9", "e\u0301", "\uffff", "\U0001f600", '":"'])
SCALARS = st.sampled_from(CLOSE) | st.integers() | st.floats(allow_nan=False, allow_infinity=False)
DATA = st.recursive(
    SCALARS | st.text(st.characters(max_codepoint=0xD7FF)),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=8,
)


def form(value):
    return canonical(freeze({"field": value}))


def meaning(value):
    """Equal for the same data, and worked out without JSON."""
    if isinstance(value, dict):
        return frozenset((key, meaning(item)) for key, item in value.items())
    if isinstance(value, list):
        return tuple(map(meaning, value))
    return Fraction(value) if type(value) in (int, float) else repr(value)


def respelt(value):
    if isinstance(value, dict):
        return {key: respelt(value[key]) for key in reversed(value)}
    if isinstance(value, list):
        return tuple(map(respelt, value))
    return float(value) if type(value) is int and float(value) == value else value


@efforts(25, 1500)
def test_the_canonical_form_keeps_all_of_the_data_and_none_of_its_spelling(examples):
    @for_all(examples, DATA)
    def _(value):
        # Since it can be read back, no other data has this form.
        read_back = json.loads(form(value))["field"]
        assert meaning(read_back) == meaning(value)
        assert form(read_back) == form(respelt(value)) == form(value)


def test_values_that_look_alike_share_a_form_only_if_they_are_equal():
    values = [*CLOSE, [1, 2], [2, 1], {"a": 1, "b": 2}, {"b": 2, "a": 1}]
    for one in values:
        for other in values:
            assert (form(one) == form(other)) == (meaning(one) == meaning(other)), (one, other)
