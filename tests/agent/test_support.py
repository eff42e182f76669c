"""Claims against the passages that they cite. The labels are a language model's."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentkit import Index, check_citations
from agentkit.agent.checking.citations import judge_answer
from agentkit.agent.checking.figures import find_figures
from agentkit.agent.scripted import ScriptedChatModel
from agentkit.errors import ServiceError, UsageError
from agentkit.results.answer import Passage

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
BALANCE = """| $ million | 2023 | 2022 |
| Inventories | 2,100 | 1,900 |
| Total current assets | 5,308 | 5,120 |
| Total current liabilities | 4,476 | 4,801 |"""


def judged(source, answer, question="", **options):
    """`source` is one text or several, which the answer cites as {0}, {1} and so on."""
    texts = [source] if isinstance(source, str) else source
    shown = [Passage.at(document="a.md", text=text, start=99 * n) for n, text in enumerate(texts)]
    answer = answer if "{0}" in answer else answer + " {0}"
    text = answer.format(*(f"[{passage.id}]" for passage in shown))
    return check_citations(text, shown, question=question, **options)


def support(*arguments, **options):
    return judged(*arguments, **options)[0].support


@pytest.mark.parametrize(
    ("source", "answer"),
    [
        (RENT, "Rent is **$4200** per month."),
        (RENT, "It costs 4,200 US dollars a month (page 3, line 30)."),
        (RENT, "The rent is about $4.2k."),
        (RENT, "The rent is $4,200 {0}.\n**Confidence:** 80%"),
        ("It fell by 11.4 points (9.1–13.7).", "It fell by 11.4 (9.1–13.7)."),
        (RENT, "The rent is more than $4,000."),
        (FEES, "1. Rent: $4,200\n2. Deposit: $900\n\nSource: {0}"),
        (FEES, "If you pay more than five days late, you are charged a $75 late fee."),
        (FEES, "| Item | Amount |\n|---|---|\n| Rent | $4,200 {0} |\n| Deposit | $900 {0} |"),
        ("The fee is 12,50 EUR.", "The fee is €12.50."),
        ("Die Miete beträgt 1.250 Euro und ist monatlich zu zahlen.", "The rent is €1,250."),
        ("The notice period is three months.", "Die Frist beträgt 3 Monate."),
        ("押金为三千元。", "押金是3000元。"),
        ("Give ninety (90) days' notice.", "You must give a 90-day notice."),
        ("The margin was -5%.", "The margin was negative 5 percent."),
        ("Net result: -$3 million.", "The result was a loss of $3m."),
        ("Revenue was $4,213 million.", "Revenue was $4.2 billion."),
        ("Fees range from 5% to 10%.", "Fees are 5-10%."),
        (TERM, "The lease ends on June 30, 2027."),
        (TERM, "It runs from 2025-07-01 to 2027-06-30."),
        ("Quiet hours begin at 22:00.", "Quiet hours start at 10 pm."),
        (PETS, "No, you cannot keep pets in the flat."),
        (PETS, "Pets are prohibited."),
        (PETS, "No pets are permitted in the flat."),
        ("Tenant may not sublet without consent.", "The tenant may sublet, but only with consent."),
        ("The dose must not exceed 50 mg.", "The dose is at most 50 mg."),
        ("Cats are allowed. Dogs are not allowed.", "Cats are allowed, but dogs aren't."),
        (
            "Bring a passport, a photo and the form.",
            "Bring three things: passport, photo and form.",
        ),
        (ACCOUNTS, "Net sales were $32.8 billion in FY2023, up from $31.7 billion in FY22."),
        (ACCOUNTS, "The company spent $1,577 million on equipment purchases in 2023."),
        (ACCOUNTS, "Diluted EPS was $8.89 in 2023."),
        (ACCOUNTS, "In 2023 and 2022, net sales were $32,765M and $31,657M, respectively."),
        (ACCOUNTS, "| | 2022 | 2023 |\n|---|---|---|\n| Net sales | 31,657 | 32,765 |\n\n{0}"),
    ],
)
def test_a_claim_that_its_source_makes_is_supported(source, answer):
    assert support(source, answer) == "supported"


@pytest.mark.parametrize(
    ("source", "answer"),
    [
        (RENT, "That is $50,400 a year."),
        (FEES, "You pay $5,100 in all on moving in."),
        ("The notice period is 24 months.", "The notice period is two years."),
        (TERM, "The lease runs for 2 years."),
        (f"{TERM} Give notice 90 days before.", "Give notice by 1 April 2027."),
        (ACCOUNTS, "Net sales grew 3.5% in 2023."),
        (ACCOUNTS, "Net sales rose by $1,108 million."),
        (ACCOUNTS, "The operating margin was 22.0% in 2023, against 24.3% in 2022."),
        (ACCOUNTS, "The margin fell by 2.3 percentage points, from 24.3% to 22.0%."),
        (ACCOUNTS, "Gross margin = (32,765 − 16,682) / 32,765 = 49.1%."),
        (ACCOUNTS, "Gross margin, from net sales and cost of sales, was 49.1% in 2023."),
        (ACCOUNTS, "Equipment purchases were 4.8% of net sales ($1,577M / $32,765M)."),
        (BALANCE, "The current ratio was 1.19 in 2023, which is above 1."),
        (BALANCE, "Working capital was $832 million (5,308 - 4,476)."),
        (BALANCE, "Average inventories were $2,000 million."),
        (BALANCE, "The quick ratio was 0.72 in 2023."),
        (["Rent is $4,200.", "Rent was $4,000."], "Rent is $4,200 {0}, up 5% from $4,000 {1}."),
    ],
)
def test_a_figure_that_follows_by_arithmetic_is_computed(source, answer):
    citations = judged(source, answer)
    assert "computed" in [c.support for c in citations] and not any(c.wrong for c in citations)


@pytest.mark.parametrize(
    ("source", "answer"),
    [
        (RENT, "The rent is €4,200."),
        (RENT, "The rent is $4,200 per week."),
        (RENT, "The rent is $42.00."),
        (RENT, "The rent is $4,200 million."),
        (RENT, "The rent is $4,200 {0}. The deposit is $900."),
        (FEES, "The deposit is $4,200."),
        (FEES, "The rent is $900 and the deposit is $4,200."),
        (FEES, "The late fee applies after 5 weeks."),
        ("The fee is 12,50 EUR.", "The fee is 1250 EUR."),
        ("The margin was -5%.", "The margin was 5%."),
        ("The margin was 5%.", "The margin was −5%."),
        ("Revenue was $4.2 million.", "Revenue was $4.2bn."),
        ("Revenue was two million euros.", "Revenue was two billion euros."),
        ("The notice period is three months.", "Six months."),
        ("La durée est de trois mois.", "La durée est de six mois."),
        ("The board has nine members.", "The board has twelve members."),
        ("It lasts eighteen (18) months.", "It lasts eighteen weeks."),
        ("Emissions were 43 tonnes, 71% lower than before.", "Emissions were 71% higher."),
        ("The dose is 50 mg.", "The dose is 50 g."),
        (TERM, "The lease ends on 30 July 2027."),
        (TERM, "The lease ends on 30 June 2025."),
        (TERM, "The lease ends on 1 July 2025."),
        (PETS, "Pets are allowed in the flat."),
        (PETS, "Pets are permitted."),
        (PETS, "Yes, pets are allowed.\n\nSee {0}."),
        ("Pets are allowed in the flat.", "Pets aren't allowed."),
        ("Smoking is prohibited on the roof.", "Smoking is allowed on the roof."),
        ("It is unlawful to sublet the flat.", "It is lawful to sublet the flat."),
        ("Landlord repairs the roof. Tenant repairs the doors.", "The tenant repairs the roof."),
        ("| Tier 1 | €220 |\n| Tier 2 | €160 |", "In Tier 2 it is €220."),
        ("The deposit is non-refundable.", "The deposit is refundable."),
        ("Haustiere sind nicht erlaubt.", "Haustiere sind erlaubt."),
        ("Revenue fell by 5% last year.", "Revenue rose by 5% last year."),
        (ACCOUNTS, "Net sales were $32,765 million in 2022."),
        (ACCOUNTS, "Net sales were $32,765 billion."),
        (ACCOUNTS, "Operating income was $16,682 million."),
        (ACCOUNTS, "Other income was $45 million in 2023."),
        (ACCOUNTS, "Net sales fell 3.5% in 2023."),
        (ACCOUNTS, "The margin was 7,207 / 32,765 = 28.0%."),
        (ACCOUNTS, "| | 2022 | 2023 |\n|---|---|---|\n| Net sales | 32,765 | 31,657 |\n\n{0}"),
    ],
)
def test_a_claim_that_its_source_denies_is_contradicted(source, answer):
    assert support(source, answer) == "contradicted"


@pytest.mark.parametrize(
    ("source", "answer"),
    [
        (RENT, "The landlord must supply a free car."),
        ("The landlord repairs the roof.", "The landlord must supply a free car."),
        (RENT, "The notice period is 30 days."),
        ("The firm has 30 employees.", "The firm charges $30."),
        ("The tenant is Acme.", "The tenant is Zenith."),
        ("The head office is in Lyon.", "Paris"),
        ("The lease ends after the works.", "The lease ends in 2030."),
        (ACCOUNTS, "Net sales grew 8.4% in 2023."),
        (BALANCE, "The current ratio was 1.62 in 2023."),
        ([RENT, PETS], "Pets are not allowed {0}. The rent is $4,200 {1}."),
    ],
)
def test_a_claim_that_its_source_does_not_make_is_caught(source, answer):
    assert all(citation.verified and citation.wrong for citation in judged(source, answer))


@pytest.mark.parametrize(
    ("source", "question", "answer", "wrong"),
    [
        (RENT, "Is the rent $9,000?", "Yes, the rent is $9,000.", True),
        (RENT, "Is the rent $9,000?", "Yes.", True),
        (RENT, "Is the rent over $9,000?", "Yes, it is over $9,000.", True),
        (
            RENT,
            "Is the rent $9,000 a month?",
            "The rent is $9,000 a month, or $108,000 a year.",
            True,
        ),
        (RENT, "Is the rent $4,200?", "Yes.", False),
        (RENT, "Is the rent $9,000?", "No, the rent is not $9,000; it is $4,200.", False),
        (RENT, "Is it under $9,000?", "At $4,200, the rent is below $9,000.", False),
        (RENT, "What do 3 months cost?", "3 months cost $12,600.", False),
        (
            RENT,
            "Rent at 5 Park Avenue in 2025?",
            "In 2025, rent at 5 Park Avenue is $4,200.",
            False,
        ),
        (TERM, "Does the lease end in 2030?", "Yes, it ends in 2030.", True),
        (ACCOUNTS, "Net sales in 2021?", "Net sales were $31,657 million in 2021.", True),
        (PETS, "Are pets allowed?", "Yes.", True),
        (PETS, "Are pets allowed?", "No.", False),
        (RENT, "Are pets allowed?", "Pets are allowed.", True),
        (RENT, "Rent and parking?", "Rent is $4,200. The lease does not mention parking.", False),
    ],
)
def test_the_question_is_no_support(source, question, answer, wrong):
    assert judged(source, answer, question)[0].wrong == wrong


def test_what_was_shown_with_a_row_counts_and_what_claims_nothing_is_unchecked():
    caption, header, row, *_ = ACCOUNTS.splitlines()
    shown = [Passage.at(document="a.pdf", text=row, context=f"{caption}\n{header}")]
    answers = ["Sales were $32.8 billion in 2023", "Sales were $32.8 billion in 2022", "See"]
    found = [check_citations(f"{text} [{shown[0].id}].", shown)[0].support for text in answers]
    assert found == ["supported", "contradicted", None]


def test_the_index_encoder_accepts_a_short_claim_in_other_words(tmp_path):
    source, claim = (
        "You may request erasure of your account at any time.",
        "You can ask for deletion.",
    )
    shown = [Passage.at(document="a", text=source)]
    with Index(tmp_path / "index") as index:
        found = [
            judge_answer(f"{text} [{shown[0].id}]", shown, "", given, None)[0].support
            for text, given in [(claim, None), (claim, index), ("Dogs bark.", index)]
        ]
    assert found == ["unsupported", "supported", "unsupported"]


def test_a_checker_judges_the_wording_but_cannot_excuse_a_figure():
    def lenient(pairs):
        return ["supported"] * len(pairs)

    assert support(PETS, "Animals must stay elsewhere.", checker=lenient) == "supported"
    assert support(RENT, "The rent is $9,000.", checker=lenient) == "contradicted"
    model = ScriptedChatModel(replies=["<think>Supported?</think>Contradicted.", OSError("down")])
    assert support("Acme pays Zenith.", "Zenith pays Acme.", checker=model) == "contradicted"
    assert "Acme pays Zenith." in model.requests[0].text
    with pytest.raises(ServiceError, match="checker failed"):
        support(PETS, PETS, checker=model)
    with pytest.raises(UsageError, match="returns one of"):
        support(PETS, PETS, checker=lambda pairs: [True])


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
    assert judged(source or "x", answer + " {0}")


def test_a_wrong_year_is_named_with_its_day():
    [citation] = judged("The lease ends at noon on 30 June 2027.", "It ends on 30 June 2028.")
    assert citation.wrong and "30 June 2028" in citation.reason
