"""The token goes only to the server that it was set for."""

import os
from contextlib import closing

import pytest
from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse

from codes_services.client import Client
from codes_services.errors import ServiceError

TOKEN, BEARER = "secret", "Bearer secret"


@pytest.fixture(autouse=True)
def no_settings(monkeypatch):
    for name in list(os.environ):
        if name.startswith(("CODES_SERVER", "CODES_TOKEN")) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)


@pytest.fixture
def recorder(serve):
    """Start a server, and return its URL and the `Authorization` of each request that it gets."""

    def start(response=None):
        seen = []

        async def app(scope, receive, send):
            if scope["type"] == "http":
                seen.append(Request(scope).headers.get("authorization"))
                await (response or JSONResponse([]))(scope, receive, send)

        return str(serve(app).base_url).rstrip("/"), seen

    return start


def ask(*arguments):
    with closing(Client(*arguments)) as client:
        client.datasets()


@pytest.mark.parametrize("variable", ["CODES_TOKEN", "CODES_TOKEN_FILE"])
def test_another_server_gets_only_a_token_that_is_passed(recorder, monkeypatch, tmp_path, variable):
    (ours, at_ours), (other, at_other) = recorder(), recorder()
    (tmp_path / "token").write_text(TOKEN)
    monkeypatch.setenv("CODES_SERVER", ours)
    monkeypatch.setenv(variable, TOKEN if variable == "CODES_TOKEN" else str(tmp_path / "token"))
    ask()
    ask(other)
    ask(other, "its-own")
    assert (at_ours, at_other) == ([BEARER], [None, "Bearer its-own"])


@pytest.mark.parametrize(
    ("server", "path", "sent"),
    [
        ("127.0.0.1:{port}", "/", BEARER),
        ("HTTP://LocalHost:{port}/", "", BEARER),
        ("http://127.0.0.1:{port}/ours", "/ours/", BEARER),
        ("", "", None),
        ("https://127.0.0.1:{port}", "", None),
        ("http://127.0.0.1:{port}/ours", "/theirs", None),
    ],
)
def test_a_server_is_known_by_scheme_host_port_and_path(recorder, monkeypatch, server, path, sent):
    url, seen = recorder()
    monkeypatch.setenv("CODES_SERVER", server.format(port=url.rpartition(":")[2]))
    monkeypatch.setenv("CODES_TOKEN", TOKEN)
    ask(url + path)
    assert seen == [sent]


def test_with_no_server_named_the_token_is_for_the_local_one(recorder, monkeypatch):
    url, seen = recorder()
    monkeypatch.setattr("codes_services.client.rest._LOCAL_SERVER", url)
    monkeypatch.setenv("CODES_TOKEN", TOKEN)
    ask()
    assert seen == [BEARER]


def test_no_link_or_redirect_takes_the_token_elsewhere(recorder):
    other, seen = recorder(JSONResponse({"items": [], "next": None}))
    linking, at_linking = recorder(JSONResponse({"items": [], "next": f"{other}/page"}))
    with closing(Client(linking, TOKEN)) as client:
        client.trials(1)
    with closing(Client(recorder(RedirectResponse(other))[0], TOKEN)) as client:
        with pytest.raises(ServiceError, match="307"):
            client.datasets()
        client.request("GET", "/", follow_redirects=True)
    assert (at_linking, seen) == ([BEARER], [None, None])


def test_a_local_service_is_not_reached_through_a_proxy(recorder, monkeypatch):
    (url, seen), (proxy, at_proxy) = recorder(), recorder()
    monkeypatch.setenv("HTTP_PROXY", proxy)
    ask(url, TOKEN)
    assert (seen, at_proxy) == ([BEARER], [])
