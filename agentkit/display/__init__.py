"""Page images: marked, shaded with a heat map, and made small enough to send."""
