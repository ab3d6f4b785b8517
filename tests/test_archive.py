import pickle

import numpy as np
import pytest
import safetensors.torch
import torch

from tppnri import archive
from tppnri.errors import InputError


@pytest.fixture
def path(tmp_path):
    archive.write(tmp_path / "file", {"weights": torch.arange(100.0), "label": "alarm"}, "model", 1)
    return tmp_path / "file"


def test_round_trip(tmp_path):
    matrix = torch.arange(6.0).reshape(2, 3)
    content = {"views": [matrix.T, matrix[0]], "nested": {"mask": np.array([True, False]), "best": -np.inf, "no": None}}
    archive.write(tmp_path / "file", {**content, "big": 2**100, "scalar": np.float32(0.5)}, "model", 1)
    loaded = archive.read(tmp_path / "file", "model", 1)
    torch.testing.assert_close(loaded["views"], content["views"], rtol=0, atol=0)
    np.testing.assert_equal(loaded["nested"], content["nested"])
    assert (loaded["big"], loaded["scalar"]) == (2**100, 0.5)


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[:-7],
        lambda data: data[:-1] + bytes([data[-1] ^ 1]),
        lambda data: data.replace(b"alarm", b"alarn"),
        lambda data: pickle.dumps({"weights": 1}),
        lambda data: safetensors.torch.save({"weights": torch.ones(1)}),
    ],
)
def test_damage_is_named(path, damage):
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(InputError, match="damaged or is not a model"):
        archive.read(path, "model", 1)


def test_a_newer_format_asks_for_an_upgrade(path):
    archive.write(path, {}, "model", 2)
    with pytest.raises(InputError, match=r"version 2.*Upgrade"):
        archive.read(path, "model", 1)
