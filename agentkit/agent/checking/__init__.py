"""Checks of an answer against what it cites: its ids, quotations, figures and wording."""
