"""The one maker of sample requests, for `explore`, the drill and the witnesses of a change.

`sampler` finds a request that an operation accepts, from the guesses of `patterns`, `payloads` and
`adapter_needs`. `boundaries` moves such a request to each side of each rule.
"""
