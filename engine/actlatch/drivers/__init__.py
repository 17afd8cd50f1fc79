"""What carries the steps of a run out: for sync, async and batch callers."""
