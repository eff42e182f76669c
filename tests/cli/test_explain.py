"""`agentkit search --explain`."""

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
