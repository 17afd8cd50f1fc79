"""Mutation testing of the lifecycle and the steps: break each part, and see a test fail.

    python -m tests.proofs.mutation [TEXT ...] [--hasty] [--verbose]

`mutants` lists the changes, `loading` puts one into a running process, and `trial` is the pytest
plugin that tries each in a fork. `unchanged.toml` says why each survivor changes nothing.

It is made here because the usual tools either leave module-level data alone, and the table is
that, or start pytest afresh for each mutant.
"""
