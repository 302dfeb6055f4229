"""A stream of many agents' events, each sent to its agent's watcher."""

import json
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from smtom import files
from smtom.bdi.maps.ids import spelled
from smtom.errors import SmtomError
from smtom.io.logs.watch import Event, Watcher, parsed, saved_events


def watch(
    observer: Any,
    events: Iterable[Event | str | bytes],
    *,
    state: Path | str | None = None,
    **options: Any,
) -> Iterator[dict[str, Any]]:
    """Answer the events of any number of agents as they come, by a `Posterior` or a run.

    Each `node` gets an attribution. A bad event gets {"error", "line"} and changes nothing.

    Args:
        events: the events in order, each a dictionary or a line of JSON, such as {"agent_id":
            "ann", "node": 11}.
        state: a file that keeps the accepted events. If it exists, watching carries on from it.
        options: further keywords for `observer.watch`, such as `now`.
    """
    watchers: dict[str, Watcher] = {}

    def watcher_of(event: Event) -> Watcher:
        agent = event.get("agent_id")
        if isinstance(agent, bool) or not isinstance(agent, str | int) or not spelled(agent):
            raise SmtomError('the event needs an "agent_id", as text or a whole number.')
        return watchers.get(spelled(agent)) or observer.watch(agent, **options)

    with ExitStack() as stack:
        journal = None
        if state is not None:
            path = Path(state).resolve()
            stack.enter_context(files.locked(path.with_name(f".{path.name}.lock"), path))
            for number, event in enumerate(saved_events(Path(state), mend=True), start=1):
                try:
                    (watcher := watcher_of(event)).take(event)
                except SmtomError as error:
                    raise SmtomError(
                        f"{state}, line {number}: {error} The state must be a file that `watch` "
                        "saved, with this world."
                    ) from None
                watchers[spelled(watcher.agent)] = watcher
            journal = stack.enter_context(Path(state).open("a", encoding="utf-8"))
        for number, given in enumerate(events, start=1):
            if isinstance(given, str | bytes) and not given.strip():
                continue
            event = {}
            try:
                event = parsed(given)
                line = (watcher := watcher_of(event))(event)
            except SmtomError as error:
                yield {"agent_id": event.get("agent_id"), "error": str(error), "line": number}
                continue
            watchers[spelled(watcher.agent)] = watcher
            if journal is not None:
                print(json.dumps(event, default=str), file=journal, flush=True)
            if line is not None:
                yield line
