"""Hypothesis strategies that several parsers' tests share."""

from hypothesis import strategies as st

json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=4), inner, max_size=3),
    max_leaves=5,
)


@st.composite
def damaged(draw, document):
    """`document` with one value somewhere in it replaced."""
    if not (isinstance(document, dict | list) and document and draw(st.integers(0, 5))):
        return draw(json_values)
    copy = document.copy()
    key = draw(st.sampled_from(list(document) if isinstance(document, dict) else range(len(document))))
    copy[key] = draw(damaged(document[key]))
    return copy
