"""Nested dicts and lists of tensors, arrays, numbers and text in one safetensors file, without pickle."""

import hashlib
import json
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.torch
import torch

from tppnri.atomic import replacing_file
from tppnri.errors import InputError

_TENSOR, _ARRAY, _TREE = "@tensor", "@array", "@tree"


def write(path: Path, content: dict[str, Any], kind: str, version: int) -> None:
    """Saves `content` whole or not at all. Keys must be text; tuples come back as lists."""
    tensors: dict[str, torch.Tensor] = {}
    tree = json.dumps(_flatten(content, "", tensors))
    metadata = {"kind": kind, "format_version": str(version), "content": tree, "sha256": _digest(tree, tensors)}
    with replacing_file(path) as draft:
        draft.write_bytes(safetensors.torch.save(tensors, metadata))


def read(path: Path, kind: str, version: int, oldest: int | None = None) -> dict[str, Any]:
    """Loads what `write` saved, with tensors on the CPU. Files of versions back to `oldest` open too."""
    damaged = f"{path} is damaged or is not a {kind}"
    cure = "Copy it again from where it came from, or fit again."
    try:
        with safetensors.safe_open(path, framework="pt") as file:
            metadata = file.metadata() or {}
            tensors = {name: file.get_tensor(name).clone() for name in list(file.keys())}
    except safetensors.SafetensorError as error:
        raise InputError(f"{damaged} ({error}). {cure}") from error
    found_version = metadata.get("format_version", "")
    if found_version.isdecimal() and int(found_version) > version:
        raise InputError(
            f"{path} has format version {found_version}, which is newer than the version {version} that this tppnri "
            "reads. Upgrade tppnri."
        )
    if metadata.get("kind") != kind or found_version not in map(str, range(oldest or version, version + 1)):
        raise InputError(f"{damaged} of format version {version}. {cure}")
    if metadata.get("sha256") != _digest(metadata.get("content", ""), tensors):
        raise InputError(f"{damaged}: its content does not match its checksum. {cure}")
    content: dict[str, Any] = _restore(json.loads(metadata["content"]), tensors)
    return content


def fingerprint(content: dict[str, Any]) -> str:
    """A digest that differs whenever anything that `write` would save differs."""
    tensors: dict[str, torch.Tensor] = {}
    return _digest(json.dumps(_flatten(content, "", tensors)), tensors)


def to_bytes(content: Any) -> bytes:
    """For sending to another process. As with `write`, keys must be text and tuples come back as lists."""
    tensors: dict[str, torch.Tensor] = {}
    tree = json.dumps(_flatten(content, "", tensors))
    return safetensors.torch.save({**tensors, _TREE: torch.frombuffer(bytearray(tree, "ascii"), dtype=torch.uint8)})


def from_bytes(data: bytes) -> Any:
    tensors = safetensors.torch.load(data)
    return _restore(json.loads(tensors[_TREE].numpy().tobytes()), tensors)


def _flatten(value: Any, name: str, tensors: dict[str, torch.Tensor]) -> Any:
    """Moves tensors and arrays into `tensors`, and returns the rest in a form that JSON holds."""
    if isinstance(value, dict):
        return {key: _flatten(item, f"{name}.{key}".lstrip("."), tensors) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_flatten(item, f"{name}.{index}", tensors) for index, item in enumerate(value)]
    if isinstance(value, torch.Tensor):
        tensors[name] = value.detach().cpu().clone(memory_format=torch.contiguous_format)
        return {_TENSOR: name}
    if isinstance(value, np.ndarray):
        tensors[name] = torch.from_numpy(value.copy(order="C"))
        return {_ARRAY: name}
    return value.item() if isinstance(value, np.generic) else value


def _restore(value: Any, tensors: dict[str, torch.Tensor]) -> Any:
    if isinstance(value, list):
        return [_restore(item, tensors) for item in value]
    if not isinstance(value, dict):
        return value
    if _TENSOR in value:
        return tensors[value[_TENSOR]]
    if _ARRAY in value:
        return tensors[value[_ARRAY]].numpy()
    return {key: _restore(item, tensors) for key, item in value.items()}


def _digest(tree: str, tensors: dict[str, torch.Tensor]) -> str:
    digest = hashlib.sha256(tree.encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name} {tensor.dtype} {tuple(tensor.shape)}".encode())
        digest.update(tensor.numpy().tobytes())
    return digest.hexdigest()
