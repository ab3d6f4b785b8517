import itertools
import os

import pytest

from tppnri.atomic import finish_replacing, replacing_file, replacing_files

NAMES = ("a", "b", "stale")


def content(folder):
    return {path.name: path.read_text() for path in folder.iterdir() if path.is_file()}


def write_set(folder, text, names):
    with replacing_files(folder, NAMES) as draft:
        for name in names:
            (draft / name).write_text(text)


def test_a_new_set_replaces_the_old_and_leaves_other_files(tmp_path):
    write_set(tmp_path, "old", NAMES)
    (tmp_path / "notes").write_text("mine")
    write_set(tmp_path, "new", "ab")
    assert content(tmp_path) == {"a": "new", "b": "new", "notes": "mine"}
    assert len(list(tmp_path.iterdir())) == 3


def test_an_error_while_writing_leaves_the_old_set(tmp_path):
    write_set(tmp_path, "old", NAMES)
    with pytest.raises(OSError, match="disk full"), replacing_files(tmp_path, NAMES) as draft:
        (draft / "a").write_text("new")
        raise OSError("disk full")
    assert content(tmp_path) == dict.fromkeys(NAMES, "old")
    assert len(list(tmp_path.iterdir())) == 3


def write_and_die(folder, calls_before_death):
    """Exits, as if killed, before one of the calls that change the folder."""
    calls = itertools.count()

    def mortal(function):
        return lambda *args, **kwargs: os._exit(1) if next(calls) == calls_before_death else function(*args, **kwargs)

    for name in ("rename", "replace", "unlink", "rmdir"):
        setattr(os, name, mortal(getattr(os, name)))
    write_set(folder, "new", "ab")


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("calls_before_death", range(8))
def test_a_kill_at_any_point_leaves_one_whole_set(tmp_path, calls_before_death):
    write_set(tmp_path, "old", NAMES)
    if not (child := os.fork()):
        try:
            write_and_die(tmp_path, calls_before_death)
        finally:
            os._exit(0)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 1
    assert len(set(content(tmp_path).values())) <= 1
    finish_replacing(tmp_path, NAMES)
    assert content(tmp_path) == (dict.fromkeys("ab", "new") if calls_before_death else dict.fromkeys(NAMES, "old"))


def test_a_single_file_is_whole_or_unchanged(tmp_path):
    (tmp_path / "a").write_text("old")
    with pytest.raises(KeyboardInterrupt), replacing_file(tmp_path / "a") as draft:
        draft.write_text("ne")
        raise KeyboardInterrupt
    assert content(tmp_path) == {"a": "old"}
