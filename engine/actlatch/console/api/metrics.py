"""`/metrics`, for Prometheus. Every figure comes from the store, and so covers all its workers."""

from collections.abc import Iterator
from weakref import WeakKeyDictionary

import attrs
from prometheus_client import CollectorRegistry
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.exposition import choose_encoder
from prometheus_client.registry import Collector
from starlette.responses import Response

from actlatch.admin.admin import Admin
from actlatch.admin.census import Census, Figures
from actlatch.console.endpoints import Visit
from actlatch.engine import Engine
from actlatch.model.states import State

# No action is stored in these.
_ONLY_IN_LEDGER = (State.REQUESTED, State.DENIED, State.PREVIEWED)

_CENSUSES: WeakKeyDictionary[Engine, Census] = WeakKeyDictionary()


@attrs.frozen(eq=False)
class _Scrape(Collector):
    """Each operation has every series, at 0 if need be, so that no rule meets a missing one."""

    figures: Figures
    listed: frozenset[str]

    def collect(self) -> Iterator[Metric]:
        counts, oldest_s, pauses = self.figures
        paused = {pause.operation for pause in pauses}
        stored = {operation for operation, _ in counts}
        operations = sorted(self.listed | stored | {name for name in paused if name})

        actions = GaugeMetricFamily(
            "actlatch_actions", "Stored actions.", labels=["operation", "state"]
        )
        for operation in operations:
            for state in State:
                if state not in _ONLY_IN_LEDGER:
                    actions.add_metric([operation, state], counts.get((operation, state), 0))
        yield actions

        for state in (State.UNKNOWN, State.HELD):
            ages = GaugeMetricFamily(
                f"actlatch_oldest_{state}_age_seconds",
                f"How long the oldest {state} action has waited, or 0 if there is none.",
                labels=["operation"],
            )
            for operation in operations:
                ages.add_metric([operation], oldest_s.get((operation, state), 0))
            yield ages

        stopped = GaugeMetricFamily(
            "actlatch_paused",
            "1 if the operation is paused, by itself or with everything.",
            labels=["operation"],
        )
        for operation in operations:
            stopped.add_metric([operation], int(operation in paused or None in paused))
        yield stopped
        yield GaugeMetricFamily(
            "actlatch_everything_paused", "1 if everything is paused.", int(None in paused)
        )


def metrics(visit: Visit) -> Response:
    census = _CENSUSES.setdefault(visit.engine, Census(Admin.of(visit.engine)))
    # Not the process's registry, which is the host's.
    registry = CollectorRegistry()
    registry.register(_Scrape(census.count(), frozenset(visit.engine.policy.operations)))
    encode, media_type = choose_encoder(visit.request.headers.get("accept", ""))
    return Response(encode(registry), headers={"content-type": media_type})
