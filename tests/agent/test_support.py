"""Claims against the passages that they cite. The labels are a language model's."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from langchain_core.messages import AIMessage, ToolMessage

from agentkit import Agent, Answer, check_citations
from agentkit.agent import answer_html
from agentkit.agent.checking import support as judging
from agentkit.agent.checking.figures import find_figures
from agentkit.agent.scripted import ScriptedChatModel, call
from agentkit.errors import ModelError, UsageError
from agentkit.results.passage import Passage
from tests.support.customers import ACME, QUESTION

RENT = "The monthly rent is $4,200."
FEES = "The monthly rent is $4,200. The deposit is $900. A late fee of $75 applies after 5 days."
PETS = "Pets are not allowed in the flat."
TERM = "The lease starts on 1 July 2025 and ends on 30 June 2027."
ACCOUNTS = """(In millions, except per share)
| | 2023 | 2022 |
| Net sales | $32,765 | $31,657 |
| Cost of sales | 16,682 | 16,055 |
| Operating income | 7,207 | 7,692 |
| Purchases of equipment | (1,577) | (1,373) |
| Other income | (45) | 12 |
| Earnings per share | 8.89 | 7.93 |"""
DOSE = "The adult dose is 500 mg every 8 hours. Do not exceed 1,500 mg in 24 hours."
REQUESTS = "| Package | Status |\n|---|---|\n| Tidewater | denied |\n| Larkspur | approved |"


def judged(source, answer, question="", **options):
    """`source` is one text or several, which the answer cites as {0}, {1} and so on."""
    texts = [source] if isinstance(source, str) else source
    shown = [Passage.at(document="a.md", text=text, start=99 * n) for n, text in enumerate(texts)]
    answer = answer if "{0}" in answer else answer + " {0}"
    text = answer.format(*(f"[{passage.id}]" for passage in shown))
    return check_citations(text, shown, question=question, **options)


def support(*arguments, **options):
    return judged(*arguments, **options)[0].support


def lenient(pairs):
    return ["supported"] * len(pairs)


@pytest.mark.parametrize(
    ("source", "question", "right", "wrong"),
    [
        (DOSE, "", "Adults take 500 mg every eight hours.", "The dose is 1,500 mg every 8 hours."),
        (FEES, "What is the deposit?", "**$900**", "**$4,200**"),
        (FEES, "", "1. Rent: $4,200\n2. Deposit: $900\n\nSource: {0}", "- Deposit: $75"),
        (PETS, "Are pets allowed in the flat?", "No.", "Yes."),
        (REQUESTS, "", "The Tidewater request was denied.", "Tidewater was approved."),
        (TERM, "When does the lease end?", "On June 30, 2027.", "On 1 July 2025."),
        ("Acme acquired Borden.", "Who bought Borden?", "Acme", "Borden"),
        (
            ACCOUNTS,
            "",
            "| | 2022 | 2023 |\n|---|---|---|\n| Net sales | 31,657 | 32,765 |\n\n{0}",
            "| | 2022 | 2023 |\n|---|---|---|\n| Net sales | 32,765 | 31,657 |\n\n{0}",
        ),
        (
            "We cover fire, storm, flood and theft. We do not cover damp, rot or vermin.",
            "",
            "We do not cover:\n- Damp, rot or vermin {0}",
            "The policy excludes:\n- Fire, storm, flood and theft {0}",
        ),
        (ACCOUNTS, "", "Net sales grew 3.5% in 2023.", "Net sales fell 3.5% in 2023."),
        (
            "Acme plans to open a plant in Ohio in 2026.",
            "",
            "Acme intends to open an Ohio plant in 2026.",
            "Acme opened a plant in Ohio in 2026.",
        ),
        (
            "Pets are permitted with the landlord's written consent.",
            "Are pets OK?",
            "You can keep a pet if the landlord agrees in writing.",
            "Yes, you can keep a pet.",
        ),
        (
            "Delivery is free on orders over $50.",
            "",
            "Orders above $50 ship free.",
            "Orders ship for free.",
        ),
        (
            "Acme is in talks to buy Redfern.",
            "",
            "Acme is negotiating to acquire Redfern.",
            "Acme is buying Redfern.",
        ),
        (
            "Harlow leases the depot from Stanton.",
            "",
            "Stanton rents the depot out to Harlow.",
            "Harlow rents the depot out to Stanton.",
        ),
        (
            "Headache affects 1 in 10 users. Rash affects 1 in 1,000 users.",
            "",
            "About 1 in 1,000 users get a rash.",
            "About 1 in 100 users get a rash.",
        ),
        (
            "Leave at least 6 hours between doses.",
            "",
            "Wait at least six hours between doses.",
            "Space them no more than six hours apart.",
        ),
        (
            "Common side effects are drowsiness and dry mouth.",
            "",
            "It commonly causes sleepiness and a dry mouth.",
            "It commonly causes sleepiness, nausea and a dry mouth.",
        ),
    ],
)
def test_a_right_answer_is_confirmed_and_its_wrong_twin_is_not(source, question, right, wrong):
    assert judged(source, right, question)[0].confirmed
    assert not judged(source, wrong, question)[0].confirmed


@pytest.mark.parametrize(
    ("source", "answer", "expected"),
    [
        (PETS, "Pets are allowed in the flat.", "contradicted"),
        (FEES, "The deposit is $4,200.", "contradicted"),
        (RENT, "The notice period is 30 days.", "unsupported"),
        (RENT, "The landlord must supply a free car.", "unconfirmed"),
        (RENT, "The rent is $4,200 {0}. Utilities are included.", "unconfirmed"),
        (RENT, "The rent is $4,200 {0}. The lease does not mention parking.", "unconfirmed"),
        (RENT, "The rent comes to $50,400 a year.", "computed"),
        (RENT, "The rent comes to 12 × $4,200 = $50,400 for the year.", "computed"),
        (RENT, "See", None),
    ],
)
def test_a_claim_is_wrong_only_on_positive_grounds(source, answer, expected):
    [citation] = judged(source, answer)
    assert citation.support == expected
    assert citation.wrong == (expected in ("contradicted", "unsupported"))


@pytest.mark.parametrize(
    ("source", "answer", "expected"),
    [
        (RENT, "It costs 4,200 US dollars a month (page 3, line 30).", "supported"),
        (RENT, "The rent is about $4.2k {0}.\n**Confidence:** 80%", "supported"),
        ("The fee is 12,50 EUR.", "The fee is €12.50.", "supported"),
        ("Give ninety (90) days' notice.", "You must give a 90-day notice.", "supported"),
        ("The notice period is 24 months.", "The notice period is two years.", "supported"),
        ("Net result: -$3 million.", "The result was a loss of $3m.", "supported"),
        ("Fees range from 5% to 10%.", "Fees are 5-10%.", "supported"),
        ("Quiet hours begin at 22:00.", "Quiet hours start at 10 pm.", "supported"),
        (TERM, "It runs from 2025-07-01 to 2027-06-30.", "supported"),
        (ACCOUNTS, "Net sales were $32.8 billion in FY23.", "supported"),
        (FEES, "Rent and deposit are $5,100 in all.", "computed"),
        (RENT, "That is $4,200 × 12 months = $50,400.", "computed"),
        ("Wages are $500 a week.", "They come to 52 x $500 = $26,000 annually.", "computed"),
        ("The fee is $600 per annum.", "It is $600 / 12 = $50 a month.", "computed"),
        ("Rent: $900. It is paid by the month.", "It is 12 × $900 = $10,800 a year.", "computed"),
        (RENT, "It is 12 × $4,200 = $50,000 for the year.", None),
        (RENT, "It is 13 × $4,200 = $50,400 for the year.", None),
        (RENT, "It is 52 × $4,200 = $218,400 for the year.", None),
        (RENT, "It is $50,400 a year for 12 flats.", None),
        (RENT, "The rent is $350 a month.", None),
        ("Rent is $900 a month, and water $50 a quarter.", "Rent is $3,600 a year.", None),
        (TERM, "The lease runs for 729 days.", "computed"),
        (f"{TERM} Give notice 90 days before.", "Give notice by 1 April 2027.", "computed"),
        ("It ran from 14:05 to 15:47.", "It ran for 1 hour 42 minutes.", "computed"),
        (ACCOUNTS, "Operating income of $7,207M was 22.0% of net sales of $32,765M.", "computed"),
        ("Run `vault restore --latest`.", "Use `vault restore --latest`.", "supported"),
        ("Run `vault restore --latest`.", "Use `vault restore --force`.", None),
        (RENT, "The rent is €4,200.", None),
        (RENT, "The rent is $42.00.", None),
        (RENT, "The rent is $4,200 million.", None),
        ("The margin was -5%.", "The margin was 5%.", None),
        ("The dose is 50 mg.", "The dose is 50 g.", None),
        ("7. A hotel is covered for five nights.", "A hotel is covered for 7 nights.", None),
        (TERM, "The lease ends on 30 June 2025.", None),
        (ACCOUNTS, "Net sales were $32,765 billion.", None),
        (ACCOUNTS, "Net sales grew 8.4% in 2023.", None),
        (ACCOUNTS, "Other income was $45 million in 2023.", None),
        ([RENT, PETS], "The rent is $4,200 {1}. Pets are not allowed {0}.", None),
    ],
)
def test_code_decides_the_figures_whatever_the_judge_says(source, answer, expected):
    citation = judged(source, answer, checker=lenient)[0]
    assert (citation.support if citation.confirmed else None) == expected


def test_a_files_year_and_a_tools_count_are_support_but_the_question_is_none():
    passage = Passage.at(document="lease-03_2024.md", text=RENT)
    shown = [passage, ToolMessage("Documents: 14.", tool_call_id="1")]

    def confirmed(answer):
        text = f"{answer} [{passage.id}]."
        return check_citations(text, shown, question="Is it $9,000?", checker=lenient)[0].confirmed

    assert confirmed("In 2024 the rent is $4,200") and confirmed("There are 14 documents")
    assert not confirmed("In 2025 the rent is $4,200") and not confirmed("The rent is $9,000")


def test_without_a_model_that_reads_it_only_a_repetition_is_confirmed(monkeypatch):
    german = "Haustiere sind in der Wohnung nicht erlaubt."
    assert support(german, german) == "supported"
    assert support(german, "In der Wohnung sind Haustiere nicht erlaubt.") == "unconfirmed"
    finnish = "Vuokra on 900 euroa kuukaudessa."
    assert support(finnish, "Vuokra on 900 euroa vuodessa.") == "unconfirmed"
    assert support("Pets are allowed? No.", "Pets are allowed.", checker=False) == "unconfirmed"
    assert support(FEES, "The deposit is **$900**.", checker=False) == "supported"
    assert support(FEES, "You pay a deposit of $900.", checker=False) == "unconfirmed"
    assert support("It is false that pets are allowed.", "Pets are allowed.", checker=False) == (
        "unconfirmed"
    )

    rules = "Staff must not:\n- share their passwords with colleagues\n- smoke"
    assert support(rules, "Share their passwords with colleagues.", checker=False) == "unconfirmed"

    def offline(name):
        raise ModelError("It cannot be downloaded.")

    monkeypatch.setattr(judging, "load_entailment_model", offline)
    assert support(FEES, "You pay a deposit of $900.") == "unconfirmed"


def test_a_claim_about_a_picture_is_unconfirmed():
    picture = Passage.at(document="a.pdf", text="", page=1, image=True)
    [citation] = check_citations(f"Sales were $5 million [{picture.id}].", [picture])
    assert (citation.support, citation.wrong) == ("unconfirmed", False)


def verdicts(*supports):
    listed = [{"claim": n, "support": each} for n, each in enumerate(supports, 1)]
    return json.dumps({"verdicts": listed})


def test_a_chat_checker_gets_only_the_unconfirmed_claims_in_one_call():
    model = ScriptedChatModel(replies=[verdicts("supported", "contradicted", "supported")])
    answer = f"{RENT} {{0}}\nA car is free {{1}}.\nA boat is free {{2}}.\nA bus costs $7 {{3}}."
    found = judged([RENT, PETS, TERM, FEES], answer, checker=model)
    assert [c.support for c in found] == ["supported", "supported", "contradicted", "unconfirmed"]
    assert len(model.requests) == 1 and "Claim: The monthly" not in model.requests[0].text


@pytest.mark.parametrize(
    "reply", ["Not fully supported.", "supported", verdicts(), verdicts("partly"), OSError("down")]
)
def test_a_failed_or_unclear_reply_confirms_nothing(reply):
    model = ScriptedChatModel(replies=[reply])
    assert support(RENT, "A car is free.", checker=model) == "unconfirmed"


def test_a_function_must_give_a_support_for_each_claim():
    with pytest.raises(UsageError, match="returns one of"):
        support(PETS, "No animals.", checker=lambda pairs: [True])


def test_an_unconfirmed_claim_starts_no_repair_and_shows_as_what_it_is(index, cli, tmp_path):
    replies = [call("search_evidence", query=QUESTION), "The flat has a sea view [{0}]."]
    usage = {"input_tokens": 70_000, "output_tokens": 9, "total_tokens": 70_009}
    checker = ScriptedChatModel(replies=[AIMessage(verdicts("unconfirmed"), usage_metadata=usage)])
    agent = Agent(index, ScriptedChatModel(replies=replies), filter=ACME, checker=checker)
    answer = Answer.from_json(agent.ask(QUESTION).to_json())
    assert [step.kind for step in answer.trace] == ["model", "tool", "model", "check"]
    assert answer.usage.model_calls == 3 and answer.usage.input_tokens > 70_000
    assert "citation 1 is unconfirmed" in answer.notes[0]
    for page in (answer._repr_html_(), answer_html(answer, index)):
        assert 'badge warn">unconfirmed' in page
    (tmp_path / "answer.json").write_text(answer.to_json())
    shown = cli("verify", tmp_path / "answer.json", "--index", index.path).out
    assert "[1] unconfirmed" in shown and "Confirmed 0 of 1 " in shown


@given(st.integers(1, 10**9), st.integers(0, 99), st.sampled_from([",.", ".,", " ,", "'."]))
def test_an_amount_is_read_whatever_its_separators(whole, cents, marks):
    written = f"{whole:,}".replace(",", marks[0]) + f"{marks[1]}{cents:02}"
    (figure,) = find_figures(f"The fee is -€{written} in all.")
    assert figure.value == pytest.approx(-whole - cents / 100)


PIECES = [
    "{0}",
    "\n",
    "|",
    "> ",
    *"\"'“”«»()[]=/-.,% ",
    "0",
    "4,200",
    "$",
    "not ",
    "rent",
    "May",
    "…",
]


@given(*[st.lists(st.sampled_from(PIECES), max_size=25).map("".join)] * 2)
def test_any_answer_about_any_source_gets_a_verdict(source, answer):
    assert judged(source or "x", answer + " {0}", checker=lenient)
