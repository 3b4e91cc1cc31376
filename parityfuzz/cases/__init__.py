"""Cases and verdicts: plain, immutable data that round-trips through JSON. Private."""
