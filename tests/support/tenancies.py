"""Five tenancies from one template, two of them with parking, under the default preset."""

import pytest
from langchain_core.documents import Document

from agentkit import Index

RENTS = {
    "4 Alder Row": 905,
    "77 Kiln Bank Terrace": 1310,
    "19 Fenner Street": 1150,
    "8 Moss Gate": 760,
    "52 Tern Close": 1545,
}


def tenancy(number, home):
    parking = f"## Parking\n\nThe fee for a parking space is ${40 + number} a month.\n\n"
    return (
        f"# Tenancy Agreement\n\nThis agreement covers the flat at {home}.\n\n"
        f"## Rent\n\nThe monthly rent is ${RENTS[home]}. It is paid by bank transfer. "
        "A reminder is sent after a week.\n\n"
        f"## Deposit\n\nThe deposit is ${2 * RENTS[home]}. A bank holds it. It is insured.\n\n"
        + parking
        * (number % 3 == 0)
        + "## Repairs\n\nThe landlord services the boiler. The tenant changes the bulbs. "
        "Leaks must be reported at once.\n\n"
        "## Law\n\nThe law of Delaware governs this agreement, and its courts hear any dispute. "
        "The parties first try mediation. Each bears its own costs.\n"
    )


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    with Index(tmp_path_factory.mktemp("tenancies") / "index") as opened:
        opened.add(
            [
                Document(tenancy(number, home), id=f"lease{number}.md", metadata={"home": home})
                for number, home in enumerate(RENTS)
            ],
            pages=False,
        )
        yield opened
