"""Where actions, their history and the ledger are kept. Private."""
