from io import StringIO

import pandas as pd
import pytest

from tppnri.errors import InputError
from tppnri.readers import read_known, read_pairs, read_prior


def test_pairs_keep_their_direction_and_text_and_lose_the_protecting_apostrophe():
    text = "Target;Source\n007;NA\n'=1+1;'tis\n007;NA\n"
    assert read_pairs(StringIO(text)) == [("NA", "007"), ("'tis", "=1+1")]
    assert read_pairs(StringIO("source,target\n")) == []
    assert read_pairs(StringIO("source,target,selected\na,b,true\nb,a,false\n")) == [("a", "b")]


def test_known_pairs():
    assert read_known(StringIO("source,target,known\na,b,1\nb,a,FALSE\na,c,-1\n")) == {
        ("a", "b"): True,
        ("b", "a"): False,
    }


@pytest.mark.parametrize(
    "source",
    [
        StringIO("source,target,probability\na,b,0.9\nb,a,0\n"),
        StringIO(";b;a\nb;;0\na;0,9;\n"),
        StringIO("Prior,,\n\nfrom,a,b\na,,0.9\nb,0,\n"),
        pd.DataFrame([[None, 0.9], [0, None]], index=["a", "b"], columns=["a", "b"]),
    ],
)
def test_a_prior_has_the_source_in_the_row(source):
    assert read_prior(source, ["a", "b", "c"]) == {("a", "b"): 0.9, ("b", "a"): 0}


@pytest.mark.parametrize(
    ("reader", "text", "message"),
    [
        (read_pairs, "a,b\nc,d\n", "header with source, target"),
        (read_known, "source,target,known\na,b,maybe\n", "'maybe'"),
        (read_known, "source,target,known\na,b,1\na,b,0\n", "another value"),
        (lambda file: read_prior(file, ["a", "b"]), ",a,b\na,0,2\n", "between 0 and 1"),
        (lambda file: read_prior(file, ["a", "b"]), ",a,z\na,0,1\n", "names 'z'"),
    ],
)
def test_bad_pair_tables(reader, text, message):
    with pytest.raises(InputError, match=message):
        reader(StringIO(text))
