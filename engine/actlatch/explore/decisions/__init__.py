"""The rows of the decision table. Each is a short scenario, and what the engine did at its end.

`sheet` gathers them, `rows` lists them for an operation, and `limits` fills each limit up.
"""
