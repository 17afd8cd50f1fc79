"""The drivers, which carry out the steps of a run for sync, async and batch callers."""
