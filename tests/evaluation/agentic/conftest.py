import pytest

from agentkit.evaluation.agentic import experiment, load_benchmark
from agentkit.index import Index
from tests.support.benchmarks import write_browsecomp, write_madqa, write_tokenizer


@pytest.fixture(autouse=True)
def private_folders(tmp_path, monkeypatch):
    """Keep default indexes, downloads and runs out of the user's folders."""
    monkeypatch.setattr("platformdirs.user_cache_path", lambda _: tmp_path / "cache")
    monkeypatch.setattr(experiment, "user_data_path", lambda _: tmp_path / "user-data")


@pytest.fixture(scope="session")
def browsecomp_copy(tmp_path_factory):
    return write_browsecomp(tmp_path_factory.mktemp("browsecomp"))


@pytest.fixture(scope="session")
def madqa_copy(tmp_path_factory):
    return write_madqa(tmp_path_factory.mktemp("madqa"))


@pytest.fixture(scope="session")
def tokenizer(tmp_path_factory):
    return str(write_tokenizer(tmp_path_factory.mktemp("tokenizer") / "tokenizer.json"))


def indexed(path, folder):
    loaded = load_benchmark(path)
    with Index(folder, preset="keyword") as index:
        index.add(loaded.documents())
        yield loaded, index


@pytest.fixture(scope="session")
def browsecomp(browsecomp_copy, tmp_path_factory):
    """The benchmark and its index."""
    yield from indexed(browsecomp_copy, tmp_path_factory.mktemp("index") / "browsecomp")


@pytest.fixture(scope="session")
def madqa(madqa_copy, tmp_path_factory):
    yield from indexed(madqa_copy, tmp_path_factory.mktemp("index") / "madqa")
