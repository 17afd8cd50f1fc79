"""How large a proof runs: whole under `make prove`, and otherwise a seeded share of it."""

import os


def size(share, whole):
    return whole if os.environ.get("WHOLE_PROOFS") == "1" else share
