import logging
import time
from email.utils import formatdate

import numpy as np
import pytest
from PIL import Image

from agentkit import Index
from agentkit.encoders.hosted import client, load_hosted
from agentkit.encoders.sentences import load_sentence_encoder
from agentkit.errors import ModelError, ServiceError, UsageError
from tests.support.embedding_service import DOLLARS_PER_TOKEN, KEY, serving, vector

V2 = "perplexity:pplx-embed-v2-context-0.6b"
V1 = "perplexity:pplx-embed-context-v1-0.6b"
VOYAGE = "voyage:voyage-context-4"
every_service = pytest.mark.parametrize("name", [V2, V1, VOYAGE])


@pytest.fixture
def server(monkeypatch):
    with serving(monkeypatch) as running:
        yield running


@pytest.fixture
def waits(monkeypatch):
    slept = []
    monkeypatch.setattr("time.sleep", slept.append)
    return slept


@every_service
def test_vectors_arrive_unchanged_and_in_order(server, name):
    encoder = load_sentence_encoder(name)
    documents = [["Rent is due.", " ", "Cats are allowed."], [], ["Dogs are not."]]
    for chunks, rows in zip(documents, encoder.encode_documents(documents), strict=True):
        assert rows.tolist() == [vector(chunk, 1024).tolist() for chunk in chunks]
    queries = ["When is rent due?", "Cats?"]
    assert encoder.encode_queries(queries).tolist() == [vector(q, 1024).tolist() for q in queries]
    assert server.requests[-1][1].get("input_type") == (None if name == V1 else "query")


@every_service
def test_large_input_stays_within_every_limit(server, name):
    encoder = load_sentence_encoder(name, window=7900)
    many_chunks = [f"Line {number}." for number in range(900)]
    long_chinese = ["租金每月支付一次" * 200] * 30
    one_huge_chunk = ["word " * 20_000]
    documents = [many_chunks, long_chinese, one_huge_chunk, *[["Short."]] * 1100]
    encoded = encoder.encode_documents(documents)
    assert [len(rows) for rows in encoded] == list(map(len, documents))
    assert encoded[0][899].tolist() == vector("Line 899.", 1024).tolist()
    assert np.allclose(encoded[2][0], vector("word", 1024))
    assert encoder.usage.requests == len(server.requests)


def test_cost_is_the_services_own_or_else_the_list_price(server):
    perplexity, voyage = load_sentence_encoder(V2), load_sentence_encoder(VOYAGE)
    for encoder in (perplexity, voyage):
        encoder.encode_documents([["x" * 1000]])
        assert (encoder.usage.requests, encoder.usage.tokens) == (1, 1000)
    assert perplexity.usage.dollars == pytest.approx(1000 * DOLLARS_PER_TOKEN)
    assert str(voyage.usage) == "1 request, 1,000 tokens, $0.0001"


def test_images_give_bands_and_are_batched(server):
    page = Image.new("RGB", (64, 512), "red")
    page.paste("blue", (0, 448, 64, 512))
    tiny = Image.new("P", (20, 20))
    huge = Image.new("RGB", (3000, 2000), "green")
    bands = load_sentence_encoder(V2).encode_images([tiny, huge, *[page] * 60])
    assert [len(rows) for rows in bands] == [1, *[8] * 61]
    assert bands[-1][7].tolist() == vector("blue", 1024).tolist()
    assert len(server.requests) == 2
    assert not hasattr(load_sentence_encoder(V1), "encode_images")


def test_retry_after_is_honoured_as_seconds_or_a_date(server, waits):
    server.script += [
        (429, {"detail": "slow down"}, {"Retry-After": "7"}),
        (503, "<html>busy</html>", {"Retry-After": formatdate(time.time() + 30, usegmt=True)}),
        (408, {}, {"Retry-After": "soon"}),
    ]
    encoder = load_sentence_encoder(V2)
    assert encoder.encode_queries(["rent"]).any()
    assert waits[0] == 7 and 10 < waits[1] <= 30 and 8 <= waits[2] <= 9
    assert encoder.usage.requests == 1


@pytest.mark.parametrize(
    ("replies", "message"),
    [
        ([(500, {"error": {"message": "on fire"}}, {})] * client.ATTEMPTS, "on fire.*6 attempts"),
        ([(429, {"detail": "quota"}, {"Retry-After": "3600"})], "wait of 3600 s"),
        ([(422, {"detail": [{"loc": ["input"], "msg": "too long"}]}, {})], "422: too long"),
        ([(400, {"message": "bad model", "type": "invalid", "code": 400}, {})], "400: bad model"),
        ([(307, "", {"Location": "/elsewhere"})], "307"),
        ([(200, "<html>Sign in</html>", {})], "Sign in"),
        ([(200, {"data": [{"index": 0}]}, {})], "not in the documented form"),
        ([(200, {"data": []}, {})], "one vector"),
    ],
)
def test_failures_are_bounded_and_explained(server, waits, replies, message):
    server.script += replies
    with pytest.raises(ModelError, match=message):
        load_sentence_encoder(V2).encode_queries(["rent"])
    assert len(server.requests) == len(replies)


def test_a_server_that_has_gone_is_an_error(monkeypatch, waits):
    with serving(monkeypatch):
        encoder = load_sentence_encoder(VOYAGE)
    with pytest.raises(ServiceError, match="Cannot reach Voyage"):
        encoder.encode_queries(["rent"])


def test_the_key_is_never_shown(server, monkeypatch, caplog):
    caplog.set_level(logging.DEBUG)
    with pytest.raises(ServiceError, match="Check VOYAGE_API_KEY") as error:
        load_hosted(VOYAGE, api_key="wrong-secret").encode_queries(["rent"])
    assert "wrong-secret" not in str(error.value) + caplog.text
    monkeypatch.setenv("VOYAGE_API_KEY", f"{KEY}\r\n")
    assert load_hosted(VOYAGE).encode_queries(["rent"]).any()
    monkeypatch.delenv("VOYAGE_API_KEY")
    with pytest.raises(ServiceError, match="Set VOYAGE_API_KEY"):
        load_hosted(VOYAGE)


def test_options_are_checked_before_anything_is_sent(server):
    for name, options in [(V2, {"dimensions": 512}), (V1, {"window": 9}), ("voyage:none", {})]:
        with pytest.raises(UsageError):
            load_sentence_encoder(name, **options)
    small = load_sentence_encoder(V2).identity
    large = load_sentence_encoder(V2.replace("0.6b", "9b"), dimensions=1024).identity
    assert (small.space, small.width) == (large.space, large.width)
    assert not server.requests


def test_an_interrupted_add_resumes_and_reports_its_cost(server, tmp_path, monkeypatch):
    # A slow machine would otherwise commit, and so send, in other batches the second time.
    monkeypatch.setattr("agentkit.indexing.text_stage._BATCH_SECONDS", 600)
    folder = tmp_path / "documents"
    folder.mkdir()
    for number in range(24):
        lines = (
            f"Parcel {number} has crate {crate} {'of fine tea ' * 20}." for crate in range(200)
        )
        (folder / f"{number}.txt").write_text("\n\n".join(lines))
    with Index(tmp_path / "whole", preset="perplexity-api") as index:
        whole = index.add(folder).usage
    assert whole.requests == len(server.requests) and whole.dollars > 0

    server.script += [*[None] * (whole.requests - 1), (402, {"detail": "no credit"}, {})]
    with Index(tmp_path / "resumed", preset="perplexity-api") as index:
        with pytest.raises(ServiceError, match="no credit"):
            index.add(folder)
        assert index.usage.requests == whole.requests - 1
        assert 0 < index.add(folder).usage.tokens < whole.tokens / 2
        assert not index.add(folder).usage
        assert index.search("Parcel 7 crate 13", mode="dense")[0].document in ("7.txt", "13.txt")
    stored = b"".join(p.read_bytes() for p in (tmp_path / "resumed").rglob("*") if p.is_file())
    assert KEY.encode() not in stored


def test_the_command_line_shows_the_cost_and_ranks_pages_by_pixels(server, cli, tmp_path):
    folder = tmp_path / "pictures"
    folder.mkdir()
    for name, colour in (("a", "red"), ("b", "blue")):
        Image.new("RGB", (300, 300), colour).save(folder / f"{name}.png")
    where = ("--index", tmp_path / "index", "--preset", "perplexity-api")
    done = cli("search", "blue", folder, "--pages", "--mode", "dense", *where)
    assert done.out.index("b.png") < done.out.index("a.png")
    assert "tokens, $0.0001" in done.err
