import pytest
from hypothesis import settings
from programs import put_on_path

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture
def git(monkeypatch):
    put_on_path("git", monkeypatch)


@pytest.fixture(scope="module")
def debugfs():
    with pytest.MonkeyPatch.context() as monkeypatch:
        put_on_path("ext4", monkeypatch)
        yield
