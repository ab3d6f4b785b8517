import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tppnri.spreadsheet import escape, unescape


@pytest.mark.parametrize("label", ["=1+1", "+a", "-1+2", "@SUM(A1)", "\tx", "\rx", " =1", "'=1"])
def test_formulas_get_an_apostrophe(label):
    assert escape(label) == "'" + label


@pytest.mark.parametrize("label", ["", "a=b", "007", "-1", "-2.5", "'quoted'", "<script>"])
def test_other_labels_stay(label):
    assert escape(label) == unescape(label) == label


@settings(derandomize=True)
@given(st.text("'=+-@\t a1.", max_size=5))
def test_escaping_can_be_undone(label):
    assert unescape(escape(label)) == label
