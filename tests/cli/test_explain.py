"""`agentkit search --explain`."""

from langchain_core.documents import Document

from agentkit import Index

QUESTION = "When does the lease of 5 Park Avenue end?"


def test_each_hit_is_printed_with_its_reasons(cli, lease_index):
    arguments = "search", QUESTION, "--index", lease_index.path, "-k", 1, "--explain"
    [explained] = lease_index.explain(QUESTION, k=1).hits
    largest = explained.reasons[0]
    printed = cli(*arguments).out
    assert explained.hit.citation in printed
    assert f"{largest.contribution:+.2f}" in printed and largest.meaning in printed
    [record] = cli(*arguments, "--json").json()
    assert (record["start"], record["reasons"][0]["feature"]) == (
        explained.hit.start,
        largest.feature,
    )
    assert "--pages" in cli(*arguments, "--pages").err


def test_the_step_that_lost_an_expected_passage_is_named(cli, tmp_path):
    texts = {f"fee-{n}": f"The late fee is {n} dollars. Fees rise." for n in range(30)}
    filler = " ".join(
        f"The late fee was reviewed in round {n}, as every late fee is." for n in range(900)
    )
    texts["fee-0"] = f"# Late fees\n\n{filler}\n\n# Garden\n\nTulips bloom early."
    texts["birds"] = "Swifts nest under the roof."
    with Index(tmp_path / "index", preset="keyword") as index:
        index.add([Document(text, id=name) for name, text in texts.items()])

        def step(expected, **options):
            return index.explain(
                "What is the late fee?", k=1, expected=expected, **options
            ).expected.step

        first, *_, last = index.search("What is the late fee?", k=5)
        assert step(first.text.upper()) == step(first) == "found"
        assert step(last) == "ranking"
        assert step("tulips bloom", filter={"document": "fee-0"}) == "shortlist"
        assert step("swifts nest") == "documents"
        assert step("nest swifts") == step("swifts nest", filter={"document": "fee-1"}) == "text"
    printed = cli("search", "late fee", "--index", tmp_path / "index", "--expect", "Swifts").out
    assert "(birds" in printed and "no candidate" in printed
