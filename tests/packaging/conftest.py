# SPDX-License-Identifier: Apache-2.0
"""Everything here starts from a clone, so it tests the last commit. Needs root."""

import pytest

from support import build
from support.confinement import CONFINEMENTS
from support.installed import JOBS, public_directory, run


@pytest.fixture(scope="session")
def clone(tmp_path_factory):
    path = tmp_path_factory.mktemp("clone")
    run("git", "clone", "--quiet", build.ROOT.as_uri(), path)
    run("make", JOBS, cwd=path)
    return path


@pytest.fixture(scope="session")
def tarball(clone):
    run("make", "dist", cwd=clone)
    (path,) = clone.glob("build/*.tar.gz")
    return path


@pytest.fixture
def root():
    with public_directory() as path:
        yield path


@pytest.fixture(params=CONFINEMENTS, ids=lambda each: each.name)
def confinement(request):
    return request.param
