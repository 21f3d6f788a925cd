"""The shortcut, with a stand-in for Ray's handle. `test_endpoint.py` runs it on Ray."""

import asyncio
from types import SimpleNamespace

from starlette.responses import PlainTextResponse

from coalray.serving import proxy

SCOPE = dict.fromkeys(proxy._FORWARDED_SCOPE_KEYS) | {"type": "http", "path": "/detect"}


async def ask(shortcut, scope):
    incoming, sent = [{"type": "http.disconnect"}, {"type": "http.request", "body": b"x"}], []

    async def receive():
        return incoming.pop()

    async def send(message):
        sent.append(message)

    await shortcut(scope, receive, send)
    return sent


def test_a_client_that_goes_cancels_its_call_and_a_draining_proxy_takes_the_long_way():
    async def scenario():
        shortcut, never = proxy._Shortcut(PlainTextResponse("draining", 503)), asyncio.Future()
        shortcut._handle = SimpleNamespace(remote=lambda *_: never)
        assert await ask(shortcut, SCOPE) == []
        await asyncio.sleep(0)
        assert never.cancelled()
        await ask(shortcut, SCOPE | {"path": "/-/healthz"})
        assert (await ask(shortcut, SCOPE))[1]["body"] == b"draining"

    asyncio.run(asyncio.wait_for(scenario(), 30))
