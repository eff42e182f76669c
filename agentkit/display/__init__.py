"""Page images: highlighted to show why a hit was found, and made small enough to send."""
