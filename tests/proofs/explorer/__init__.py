"""Every interleaving of a few workers and an operator, on the real steps and a real SQLite store.

    python -m tests.proofs.explorer [SCENARIO ...] [--without RULE] [--replay FILE]

`scenarios` says who takes part and how much may go wrong. `worker` is one process and what can
happen to it at a yield, `database` is the store, and `world` joins them with an operator and the
clock. `promises` judges each step against what really happened at the destination, `calm` checks
that each state can be settled, and `search` visits the states. `keys` says when two states are
one, and why. `removals` takes a rule out of the engine, to show that the search can fail.

`destination` drops repeats, forgets keys and has a search that lags. `doubt` sets the workers
against it, for `idempotent_for` and `absent_after`, with `doubt_scenarios` and `doubt_removals`.

Not explored: an interrupt between two yields, a limit's window moving on, an effect that lands
after its process has died, the loop of `tries`, and kept payloads.
"""
