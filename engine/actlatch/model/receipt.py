"""What a form's `check` returns to confirm, and to keep what the page said."""

import attrs


@attrs.frozen
class Receipt:
    """`value`, such as a confirmation number, becomes `receipt` in the action's result.

    One that is None, False or blank confirms nothing, since the page did not show it.
    """

    value: object
