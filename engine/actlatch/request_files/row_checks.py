"""Asking each row's adapter, before the first send, whether it could send that row."""

from functools import partial

from actlatch.adapters import registry
from actlatch.adapters.spec import AdapterSpec
from actlatch.model.errors import RequestError
from actlatch.model.states import State
from actlatch.request_files.spool import Spool
from actlatch.run.setting import Setting
from actlatch.store import actions
from actlatch.store.base import Store

_EXAMPLES = 5


def check_rows(spool: Spool, store: Store, setting: Setting) -> None:
    """Raise `RequestError` for the rows that the adapter would refuse, and that are still to go."""
    checks = {
        name: partial(spec.check_row, operation)
        for name, operation in setting.policy.operations.items()
        if type(spec := registry.find(operation.adapter)).check_row is not AdapterSpec.check_row
    }
    faults, count = [], 0
    for line, request in spool.with_lines() if checks else ():
        try:
            if check := checks.get(request.operation):
                check(request)
        except RequestError as error:
            # A row that the store answers for needs nothing more, and its attachment may be gone.
            action = store.read(partial(actions.load, space=setting.space, id=request.id))
            if action is None or action.state is State.RELEASED:
                count += 1
                if count <= _EXAMPLES:
                    faults.append(f"{spool.name}, line {line}: {str(error).removesuffix('.')}.")
    if count > _EXAMPLES:
        faults.append(f"... and {count - _EXAMPLES:,} more rows with a fault.")
    if faults:
        raise RequestError("\n".join([*faults, "Nothing was sent."]))
