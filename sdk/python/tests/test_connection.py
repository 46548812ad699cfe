import io
import os
import socket

import pytest

from agent_spaces import (
    AgentSpaces,
    APIConnectionError,
    AtCapacityError,
    ConfigurationError,
    UnauthorizedError,
    types,
)
from agent_spaces._http import Request


def test_a_lost_answer_is_asked_for_again_and_nothing_runs_twice(space, relay, relayed):
    far = relayed.spaces.get(space.id)
    relay.cut_once(b"201 Created")
    assert far.exec("echo x >> once; cat once").stdout == "x\n"
    assert relay.sent.count(b"POST ") == 2
    relay.cut_once(b"200 OK")
    far.files.write("again", io.BytesIO(b"whole"))
    assert space.files.read("again") == "whole"
    relay.cut_once(b"200 OK")
    with pytest.raises(APIConnectionError):  # A repeat would say that it never was.
        far.files.delete("again")


def test_a_broken_stream_goes_on_and_repeats_no_event(space, relay, relayed):
    commands = [
        "echo a >> streamed",
        "until [ -e cut ]; do sleep .01; done; cat streamed",
    ]
    operations = [{"type": "shell", "command": command} for command in commands]
    events = []
    for item in relayed.spaces.get(space.id).stream(operations):
        if isinstance(item, types.ShellEvent):
            events.append(item.stdout)
            relay.drop()
            space.files.write("cut", "")
    assert events == ["", "a\n"]


def test_a_process_is_followed_on_from_where_the_connection_broke(
    space, relay, relayed
):
    process = space.processes.start("echo a; cat; echo b")
    output = ""
    for piece in relayed.spaces.get(space.id).processes.get(process.id).follow():
        if not output:
            relay.drop()
            process.write(close=True)
        output += piece.output
    assert output == "a\nb\n"


def test_a_newer_servers_fields_and_events_are_ignored(space, relay, relayed):
    relay.alter = lambda piece: piece.replace(
        b'"type":"message"', b'"type":"novelty"'
    ).replace(b'"durationMs"', b'"novelField"')
    far = relayed.spaces.get(space.id)
    operations = [
        {"type": "message", "content": "hi"},
        {"type": "shell", "command": ":"},
    ]
    for events in far.run(operations).events, list(far.stream(operations)):
        assert [(event.type, event.duration_ms) for event in events] == [
            ("shell", None)
        ]


def test_a_full_server_is_waited_out(monkeypatch):
    small = os.environ["SMALL_SERVER_URL"], os.environ["SMALL_SERVER_KEY"]
    with AgentSpaces(*small) as client, client.spaces.create() as only:
        with (
            AgentSpaces(*small, retry_for=0.01) as hasty,
            pytest.raises(AtCapacityError),
        ):
            hasty.spaces.create()
        monkeypatch.setattr(
            "agent_spaces._sync.transport.sleep", lambda _: only.destroy()
        )
        with client.spaces.create() as second:
            assert (only.status, second.status) == ("destroyed", "ready")


def test_a_connection_probes_for_a_server_that_has_vanished():
    with AgentSpaces() as client:
        response = client._transport.send(Request("GET", "/tools"))
        connection = response.extensions["network_stream"].get_extra_info("socket")
        assert connection.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE)
        assert connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE) == 15


def test_a_wrong_key_or_address_says_what_is_wrong(client, relay):
    with AgentSpaces(api_key="wrong") as stranger, pytest.raises(UnauthorizedError):
        stranger.spaces.list()
    relay.alter = lambda piece: piece.replace(b"application/json", b"text/html")
    with AgentSpaces(relay.url + "/v1/", retry_for=0) as lost:
        with pytest.raises(APIConnectionError, match="check the base URL"):
            lost.spaces.list()
        relay.alter = lambda piece: None
        with pytest.raises(APIConnectionError, match="no answer from"):
            lost.spaces.list()
    for url in "localhost:3000", "ftp://a", "http://", "http://u:p@a", "http://a?b":
        with pytest.raises(ConfigurationError, match="must look like"):
            AgentSpaces(url)
    with pytest.raises(ConfigurationError, match="one line"):
        AgentSpaces(api_key="a\nb")


def test_the_saved_key_goes_to_the_local_server_alone(
    client, relay, tmp_path, monkeypatch
):
    (data := tmp_path / "agent-spaces").mkdir()
    (data / "server.url").write_text(client.base_url + "\n")
    (data / "admin.key").write_text(os.environ["AGENT_SPACES_API_KEY"] + "\n")
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    for name in "BASE_URL", "API_KEY", "DATA_DIR":
        monkeypatch.delenv("AGENT_SPACES_" + name)
    for url in None, client.base_url.replace("127.0.0.1", "localhost"):
        with AgentSpaces(url) as local:
            assert local.base_url == client.base_url
            assert local.spaces.list(metadata={"no": "such"}) == []
    with pytest.raises(ConfigurationError, match="no API key"):
        AgentSpaces(relay.url)


def test_a_loopback_request_takes_no_proxy(relay, monkeypatch):
    for name in "http_proxy", "all_proxy":
        monkeypatch.setenv(name, relay.url)
    for name in "no_proxy", "NO_PROXY":
        monkeypatch.delenv(name, raising=False)
    with AgentSpaces() as direct:
        direct.spaces.list()
    assert relay.sent == b""
