import sqlite3
from contextlib import closing
from pathlib import Path

import httpx
import pytest
from typer.testing import CliRunner

from coalray.cli.main import app
from coalray.errors import UserError
from tests.video.alarms import raise_alarm

FALSE = {"state": "false"}


@pytest.fixture
def client():
    with httpx.Client(trust_env=False, verify=False) as client:
        yield client


@pytest.fixture
def alarm(folder, verdicts):
    """An alarm's path on the server."""
    return f"/alarms/1-{verdicts.find(raise_alarm(folder)).event.id}"


def statuses(client, url, alarm, headers):
    paths = "/choices", "/counts", "/alarms", f"{alarm}/frame", f"{alarm}/boxes"
    replies = [client.get(url + path, headers=headers) for path in paths]
    replies.append(client.put(f"{url}{alarm}/verdict", json=FALSE, headers=headers))
    return {reply.status_code for reply in replies}


def test_without_a_key_only_its_own_page_on_loopback_is_answered(serve, client, alarm, verdicts):
    url = serve()
    for headers in [
        {"Host": "other.example"},
        {"Host": "localhost.other.example:80", "Origin": "http://localhost.other.example:80"},
        {"Origin": "http://other.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
    ]:
        assert statuses(client, url, alarm, headers) == {403}, headers
    assert client.post(f"{url}{alarm}/verdict", json=FALSE).is_error
    assert "Access-Control-Allow-Origin" not in client.options(f"{url}{alarm}/verdict").headers
    assert verdicts.find(1).verdict is None
    # A link on another site may lead to the page, and a tunnel may change the port.
    assert client.get(url, headers={"Sec-Fetch-Site": "cross-site"}).is_success
    for host in "localhost:9000", "[::1]:9000":
        assert statuses(client, url, alarm, {"Host": host, "Origin": f"http://{host}"}) == {200}


def test_with_a_key_everything_but_the_empty_page_needs_it(serve, client, alarm, verdicts):
    url, host = serve(key="secret"), {"Host": "pit3.example"}
    assert statuses(client, url, alarm, host) == {401}
    assert statuses(client, url, alarm, host | {"Authorization": "Bearer wrong"}) == {401}
    assert verdicts.find(1).verdict is None and client.get(url, headers=host).is_success
    assert statuses(client, url, alarm, host | {"Authorization": "Bearer secret"}) == {200}


def test_bad_requests_get_a_reason_and_store_nothing(serve, client, alarm, verdicts):
    url = serve()
    for status, reply in [
        (400, client.get(f"{url}/alarms?since=nan")),
        (400, client.get(f"{url}/counts?state=maybe")),
        (400, client.put(f"{url}{alarm}/verdict", content=b"{")),
        (400, client.put(f"{url}{alarm}/verdict", json={"state": "other"})),
        (413, client.put(f"{url}{alarm}/verdict", content=bytes(5000))),
        (404, client.put(f"{url}/alarms/1-000000000000/verdict", json=FALSE)),
        (404, client.get(f"{url}/alarms/{'9' * 30}-0/frame")),
        (404, client.get(f"{url}/history.sqlite")),
    ]:
        assert reply.status_code == status and reply.json()["detail"].endswith(".")
    assert verdicts.find(1).verdict is None
    Path(verdicts.find(1).event.frame).unlink()
    assert "deleted to make room" in client.get(f"{url}{alarm}/frame").json()["detail"]


def test_another_programs_write_holds_up_verdicts_but_not_the_list(serve, client, alarm, folder):
    url = serve()
    with closing(sqlite3.connect(folder / "history.sqlite")) as other:
        other.execute("BEGIN IMMEDIATE")
        assert len(client.get(f"{url}/alarms").json()["alarms"]) == 1
        assert client.put(f"{url}{alarm}/verdict", json=FALSE).status_code == 503
    assert client.put(f"{url}{alarm}/verdict", json=FALSE).is_success


def test_the_command_refuses_an_open_host_without_a_key_and_a_port_in_use(serve):
    port = serve().rpartition(":")[2]
    for options, reason in [("--host 0.0.0.0", "Set COALRAY_API_KEY"), ("", "Cannot listen on")]:
        with pytest.raises(UserError, match=reason):
            CliRunner().invoke(app, f"review --port {port} {options}", catch_exceptions=False)
