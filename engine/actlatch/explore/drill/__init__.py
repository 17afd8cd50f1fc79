"""A team's own policy, put through six cases with fixtures and a throwaway store.

`plan` picks the rules and the requests, `cases` runs them against `fixture`, `report`
gathers what was seen, and `evidence` writes it down.
"""
