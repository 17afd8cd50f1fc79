"""A long-lived worker, which a test runs on a release's source.

It reads a JSON list of a way to run, an id and a place to stop from each line of its input. At that
place it prints "waiting", and goes on after the next line. Then it prints how the run ended.
"""

import asyncio
import json
import sys
import urllib.request

import actlatch
from actlatch import Engine, Observation, Policy, Request, StoreError

POLICY = 'mode = "live"\n[operations.notify]\ntargets = ["*"]\ntimeout = "10m"\n'


class Destination:
    def __init__(self, url, observes):
        self.url, self.stop_at, self.looks = url, None, 0
        if observes:
            self.observe = self._observe

    def _observe(self, request):
        self.looks += 1
        self._reach("before the claim" if self.looks == 1 else "after the claim")
        return Observation(target=request.target)

    def submit(self, request, attempt):
        self._reach("in submit")
        urllib.request.urlopen(self.url, json.dumps(request.id).encode(), 60).close()

    def _reach(self, place):
        if place == self.stop_at:
            print("waiting", flush=True)
            sys.stdin.readline()


def main(store, url, observes):
    destination = Destination(url, observes == "True")
    with Engine(Policy.parse(POLICY), store=store, adapters={"notify": destination}) as engine:
        ways = {
            "sync": engine.run,
            "async": lambda request: asyncio.run(engine.arun(request)),
            "batch": lambda request: engine.run_many([request], 4)[0],
            "safe": lambda request: engine.resolve(request.id, "safe", "nothing arrived"),
        }
        print(actlatch.__file__, flush=True)
        while line := sys.stdin.readline():
            way, id, destination.stop_at = json.loads(line)
            destination.looks = 0
            try:
                print(ways[way](Request(id, "notify", "room")).state, flush=True)
            except StoreError as error:
                print("StoreError", error, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
