"""Trying a policy out without sending anything.

`exploration` is the way in. `paths` and `decisions` write scenarios with a `script`, `sandbox` runs
them on the real engine, `promises` judges what it does, and `table` writes the result down.
`reach`, `dead_rules` and `worst_case` read the policy alone.
"""
