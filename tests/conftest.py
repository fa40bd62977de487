import os

import pytest
from hypothesis import HealthCheck, settings

from ctensemble.sources.phantom import Phantom
from factories import SHARED, TINY, command, write_manifest

settings.register_profile(
    "seeded", derandomize=True, max_examples=30, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    os.environ["CTENSEMBLE_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("CTENSEMBLE_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip("needs the real CT and reference features in ../shared")
    return SHARED


@pytest.fixture(scope="session")
def manifest(tmp_path_factory):
    """Private data, whose ids must not reach a report."""
    return write_manifest(tmp_path_factory.mktemp("clinic"), Phantom(24, 2))


@pytest.fixture(scope="session")
def finished(manifest, tmp_path_factory):
    out = tmp_path_factory.mktemp("runs") / "et-net"
    command("run", "et-net", "--data", manifest, *TINY, "--out", out)
    return out
