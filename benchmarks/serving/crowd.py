"""More REST callers than the queue has places, each with a large photo."""

import asyncio
import io
import itertools
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.serving.calls import Line, locate_request, megabytes, rest_body, rest_head, serving
from tests.serving.harness import Server


def lines(model: Path) -> Iterator[Line]:
    with serving(model, "--drain-seconds", 0) as (server, _, _):
        yield from _crowd(server)


def _crowd(server: Server) -> Iterator[Line]:
    photo = io.BytesIO()
    Image.fromarray(np.random.default_rng(0).integers(98, 158, (3_000, 4_000, 3), np.uint8)).save(
        photo, "JPEG", quality=94
    )
    body = rest_body("locate", locate_request(0) | {"image_bytes": np.array([photo.getvalue()], object)})
    before = megabytes(server)
    answers, peak = asyncio.run(_all_at_once(server, body, callers=200))
    tried = f"200 REST callers at once, with {photo.tell() / 1e6:.1f} MB photos"
    statuses = ", ".join(f"{count} got {status}" for status, count in sorted(Counter(s for s, _ in answers).items()))
    slowest = max(took for status, took in answers if status == 503)
    yield Line(tried, f"{statuses}; the last 503 came in {slowest:.1f} s", "refused within 1 s", slowest < 1)
    measured = f"{before:,.0f} MB, {peak:,.0f} at the peak, {megabytes(server):,.0f} afterwards"
    yield Line("The server's memory meanwhile", measured, "under 1,500 MB", peak < 1_500)


async def _all_at_once(server: Server, body: bytes, callers: int) -> tuple[list[tuple[int, float]], float]:
    """Each caller's status and seconds until it, and the server's peak memory. Like curl, they listen as they send."""

    async def send(writer: asyncio.StreamWriter) -> None:
        for piece in itertools.chain([rest_head(body)], (body[at : at + 2**18] for at in range(0, len(body), 2**18))):
            writer.write(piece)
            await writer.drain()
            await asyncio.sleep(0)

    async def call() -> tuple[int, float]:
        start = time.perf_counter()
        reader, writer = await asyncio.open_connection(*server.rest_address.split(":"))
        sending = asyncio.create_task(send(writer))
        status = int((await reader.readline()).split()[1])
        sending.cancel()
        writer.transport.abort()
        return status, time.perf_counter() - start

    calls, peak = asyncio.gather(*(call() for _ in range(callers))), 0.0
    while not calls.done():
        peak = max(peak, megabytes(server))
        await asyncio.sleep(0.02)
    return calls.result(), peak
