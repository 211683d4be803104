"""Runs the work for each file on an existing Dask cluster, which must see the same files at the same paths."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from layerbook.collection.cache import code_version
from layerbook.model.errors import SiteError

Item = TypeVar("Item")
Result = TypeVar("Result")

SCHEDULER_VARIABLE = "LAYERBOOK_SCHEDULER"
PATIENCE_S = 15  # for a scheduler to answer, and for a cluster without workers to get one
_POLL_S = 0.05


def on_cluster(address: str, work: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[tuple[int, Result]]:
    """Each item's place and result, as they finish. Dask itself gives a lost worker's items to the others."""
    try:
        import distributed
    except ImportError:
        raise SiteError(f"{SCHEDULER_VARIABLE} is set, but Dask is not installed; install layerbook[cluster]") from None

    def failure(cause: str) -> SiteError:
        return SiteError(f"the Dask cluster at {address} {cause}. Unset {SCHEDULER_VARIABLE} to work on this machine")

    dask: Any = distributed  # it has few type annotations
    try:
        client = dask.Client(address, timeout=PATIENCE_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise failure(f"cannot be reached ({error})") from None
    with client:
        try:
            # Another version would give other pages, under this one's keys.
            if not set(client.run(code_version).values()) <= {code_version()}:
                raise failure("has workers with another version of Layerbook, Python, numpy, msgspec or Jinja")
            # Dask would look into the tuples of a bare item, and rebuild them.
            futures = [
                client.submit(partial(work, item), key=f"layerbook-{client.id}-{place}", pure=False)
                for place, item in enumerate(items)
            ]
            yield from _as_finished(client, dict(enumerate(futures)), failure)
        except dask.KilledWorker:
            raise failure("lost each worker that tried one of the files, most likely for lack of memory") from None
        except ImportError as error:
            raise failure(f"has workers without Layerbook ({error})") from None
        except (OSError, CancelledError):
            raise failure("was lost while it worked") from None


def _as_finished(
    client: Any, waiting: dict[int, Any], failure: Callable[[str], SiteError]
) -> Iterator[tuple[int, Any]]:
    """Dask would wait for ever for a new worker."""
    last_sign = time.monotonic()
    while waiting:
        done = [place for place, future in waiting.items() if future.done()]
        for place in done:
            with suppress(TimeoutError):  # its worker has gone since, and it is being made again
                yield place, waiting[place].result(timeout=PATIENCE_S)
                del waiting[place]
        if client.status != "running":
            raise failure("was lost while it worked")
        if client.nthreads():
            last_sign = time.monotonic()
        elif time.monotonic() - last_sign > PATIENCE_S:
            raise failure("has no workers left")
        time.sleep(_POLL_S)
