"""An index of each released format must open in every later release.

`python -m tests.store.test_formats` writes the samples that the current format lacks.
"""

import gzip
import json
import shutil
import tempfile
from pathlib import Path

import pytest
from pydantic_core import to_json
from qdrant_client import QdrantClient, models

from agentkit.store.protocol import FORMAT
from tests.support.indexing import paged, word_index

SAMPLES = Path(__file__).with_name("formats")

pytestmark = pytest.mark.filterwarnings("ignore:Local mode performs exact")


def documents():
    return [
        *paged("park.pdf", ["Lease of 5 Park Avenue.", "", "The rent is $4,200."], city="Zürich"),
        *paged("elm.pdf", ["Lease of 9 Elm Street.", "The rent is $900. No pets."], city="Bern"),
    ]


def embedded(version, folder):
    shutil.unpack_archive(SAMPLES / f"{version}.zip", folder)
    return word_index(folder)


def on_qdrant(version, folder):
    client = QdrantClient(":memory:")
    saved = json.loads(gzip.decompress((SAMPLES / f"{version}.qdrant.json.gz").read_bytes()))
    for name, (settings, points) in saved.items():
        settings = models.CollectionParams(**settings)
        client.create_collection(name, settings.vectors, settings.sparse_vectors)
        client.upsert(name, [models.PointStruct(**point) for point in points])
    return word_index(qdrant_url=client)


@pytest.mark.parametrize("opened", [embedded, on_qdrant])
@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_a_sample_of_each_format_can_be_searched_and_changed(tmp_path, version, opened):
    index = opened(version, tmp_path)
    index.verify()
    for mode in ("hybrid", "dense", "keyword"):
        [hit] = index.search("the rent", k=1, mode=mode, filter={"city": "Zürich"})
        assert (hit.document, hit.page, hit.text) == ("park.pdf", 3, "The rent is $4,200.")
        [page] = index.search_pages("no pets", k=1, mode=mode)
        assert (page.document, page.page) == ("elm.pdf", 2)

    index.remove("elm.pdf")
    assert "elm.pdf" in index.add(documents()).added
    assert index.search("pets", k=1)[0].text == "No pets."


def save_embedded(path):
    with tempfile.TemporaryDirectory() as folder:
        with word_index(folder) as sample:
            sample.add(documents())
        shutil.make_archive(str(path.with_suffix("")), "zip", folder)


def save_qdrant(path):
    client = QdrantClient(":memory:")
    word_index(qdrant_url=client).add(documents())
    saved = {
        name: [
            client.get_collection(name).config.params,
            client.scroll(name, limit=1000, with_vectors=True)[0],
        ]
        for name in (collection.name for collection in client.get_collections().collections)
    }
    path.write_bytes(gzip.compress(to_json(saved, exclude_none=True)))


if __name__ == "__main__":
    for suffix, save in (("zip", save_embedded), ("qdrant.json.gz", save_qdrant)):
        if not (path := SAMPLES / f"{FORMAT}.{suffix}").exists():
            save(path)
