"""Checks of what is shipped: for one CUDA target and one Python, or for all of them under `make release-check`."""

import os

import pytest

from release import distributions

EVERYTHING = bool(os.environ.get("TPPNRI_ALL_TARGETS"))


@pytest.fixture(scope="session")
def targets():
    return distributions.CUDA_TARGETS if EVERYTHING else distributions.CUDA_TARGETS[:1]


@pytest.fixture(scope="session", params=distributions.PYTHONS if EVERYTHING else distributions.PYTHONS[:1])
def python(request):
    return request.param


@pytest.fixture(scope="session")
def sdist(tmp_path_factory):
    return distributions.build_sdist(tmp_path_factory.mktemp("sdist"))


@pytest.fixture(scope="session")
def wheel(sdist, python, targets, tmp_path_factory):
    return distributions.build_wheel(sdist, python, targets, tmp_path_factory.mktemp("wheel"))
