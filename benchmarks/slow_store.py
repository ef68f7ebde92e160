"""SeaweedFS behind a proxy that delays and counts each request, as a store far away would."""

import asyncio
import multiprocessing
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest.mock import patch
from urllib.parse import urlsplit

from saiten.infra.deploy import services
from saiten.infra.deploy.prefect_server import free_port
from saiten.infra.workers import LOOPBACK

DELAY_SECONDS = 0.03
_REQUESTS, _SCRATCH_READS, _BYTES = range(3)
_BLOCK = 1 << 20


@dataclass
class Traffic:
    requests: int = 0
    scratch_reads: int = 0
    """Those requests that get an object under `scratch/`."""
    bytes_fetched: int = 0


@dataclass
class SlowStore:
    """This process reaches the server directly, except while it is `measuring`."""

    endpoint: str
    counters: Any

    @contextmanager
    def measuring(self) -> Iterator[Traffic]:
        """The traffic is filled in when the block ends."""
        traffic, self.counters[:] = Traffic(), [0, 0, 0]
        with patch.dict(os.environ, AWS_ENDPOINT_URL=self.endpoint):
            yield traffic
        traffic.requests, traffic.scratch_reads, traffic.bytes_fetched = self.counters


def weed() -> str:
    tools = Path(os.environ.get("SAITEN_TOOLS", ".tools")).absolute()
    return shutil.which("weed", path=tools / "seaweedfs" / "bin") or "weed"


@contextmanager
def slow_store(folder: Path) -> Iterator[SlowStore]:
    context, port = multiprocessing.get_context("spawn"), free_port()
    counters, listening = context.Array("q", 3, lock=False), context.Event()
    with (
        services.s3(folder, weed(), "bench", "bench-secret") as server,
        patch.dict(os.environ, server.environment),
    ):
        target = urlsplit(server.environment["AWS_ENDPOINT_URL"]).port
        proxy = context.Process(target=_serve, args=(port, target, counters, listening))
        proxy.start()
        try:
            listening.wait(60)
            yield SlowStore(f"http://{LOOPBACK}:{port}", counters)
        finally:
            proxy.kill()


def _serve(port: int, target: int, counters: Any, listening: Any) -> None:
    async def requests(client: asyncio.StreamReader, server: asyncio.StreamWriter) -> None:
        while head := await client.readuntil(b"\r\n\r\n"):
            counters[_REQUESTS] += 1
            counters[_SCRATCH_READS] += bool(re.match(rb"GET [^? ]*/scratch/", head))
            await asyncio.sleep(DELAY_SECONDS)
            server.write(head)
            length = re.search(rb"(?i)\ncontent-length: *(\d+)", head)
            for left in range(int(length[1]) if length else 0, 0, -_BLOCK):
                server.write(await client.readexactly(min(left, _BLOCK)))
                await server.drain()

    async def answers(server: asyncio.StreamReader, client: asyncio.StreamWriter) -> None:
        while data := await server.read(_BLOCK):
            counters[_BYTES] += len(data)
            client.write(data)
            await client.drain()
        client.close()

    async def connect(from_client: asyncio.StreamReader, to_client: asyncio.StreamWriter) -> None:
        from_server, to_server = await asyncio.open_connection(LOOPBACK, target, limit=_BLOCK)
        with suppress(OSError, asyncio.IncompleteReadError):
            await asyncio.gather(requests(from_client, to_server), answers(from_server, to_client))
        to_server.close()
        to_client.close()

    async def main() -> None:
        server = await asyncio.start_server(connect, LOOPBACK, port, limit=_BLOCK, backlog=1024)
        listening.set()
        await server.serve_forever()

    asyncio.run(main())
