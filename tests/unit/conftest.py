import pytest

from torchport.system.cache import Cache


@pytest.fixture(autouse=True)
def own_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("TORCHPORT_CACHE", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture
def cache():
    return Cache.open()
