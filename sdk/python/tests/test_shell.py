"""Sessions, arguments and bytes, a process's stderr, and the timeouts of waits."""

import asyncio
import time
from datetime import timedelta

import pytest

from agent_spaces import AsyncAgentSpaces, Space, WaitTimeoutError


def test_a_session_keeps_its_state_and_a_program_takes_bytes(space: Space) -> None:
    space.exec("cd /tmp", session="main")
    argv = ["sh", "-c", 'echo $PWD "$0"; wc -c', "$a b"]
    assert space.exec(argv, session="main", stdin=b"\xff\0").stdout == "/tmp $a b\n2\n"
    assert [session.name for session in space.sessions.list()] == ["main"]
    space.exec("exit", session="main")
    assert space.exec("true", session="main").session_restarted
    space.sessions.stop("main")
    assert space.sessions.list() == []


def test_a_wait_times_out_and_leaves_the_process(space: Space) -> None:
    command = "echo $$; sleep 1.5; echo oops >&2; cat"
    with space.processes.start(command, separate_stderr=True) as process:
        began = time.monotonic()
        with pytest.raises(WaitTimeoutError):
            list(process.follow(stream="stderr", timeout=2))
        assert 2 <= time.monotonic() - began < 3.4  # output does not start it anew
        with pytest.raises(TimeoutError):
            process.wait(timedelta(milliseconds=50))
        process.write(close=True)
        assert process.wait(60).exit_code == 0
        assert process.read().output == f"{process.pid}\n"
        assert process.read(stream="stderr").output == "oops\n"
    with space.processes.start("yes") as flood, pytest.raises(WaitTimeoutError):
        flood.wait(0.2)


def test_a_wait_for_a_run_times_out_and_leaves_it(space: Space) -> None:
    stream = space.stream([{"type": "shell", "command": "sleep 60"}])
    with pytest.raises(WaitTimeoutError):
        stream.wait(0.1)
    run = space.runs.get(stream.run_id)
    with pytest.raises(WaitTimeoutError):
        run.wait(0.1)
    assert run.cancel().status == "cancelled"


def test_an_asynchronous_wait_times_out(space: Space) -> None:
    async def main() -> None:
        async with AsyncAgentSpaces() as client:
            same = await client.spaces.get(space.id)
            async with same.processes.start("sleep 1.5; echo a; cat") as process:
                began = time.monotonic()
                with pytest.raises(WaitTimeoutError):
                    await process.wait(2)
                assert time.monotonic() - began < 3.4

    asyncio.run(main())
