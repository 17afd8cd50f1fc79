"""The steps of a run, in `steps.py`, and the transactions that they ask for."""
