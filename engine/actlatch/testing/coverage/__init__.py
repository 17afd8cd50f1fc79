"""Transition coverage: what a test suite made a policy do, against what that allows."""
