"""The sync client is generated from the async one, so this covers what differs."""

import asyncio
import io

import pytest

from agent_spaces import AsyncAgentSpaces, types


def test_a_space_is_awaited_or_entered():
    async def main():
        async with AsyncAgentSpaces() as client:
            async with client.spaces.create() as space:
                await space.files.write("a", io.BytesIO(b"1"))
                async with await asyncio.create_task(space.fork()) as twin:
                    await twin.files.download("a", copy := io.BytesIO())
            assert copy.getvalue() == b"1"
            assert (await space.refresh()).status == twin.status == "destroyed"

    asyncio.run(main())


def test_runs_overlap_stream_and_ask(guarded):
    async def approve(pending):
        return pending.operation_type == "shell"

    async def main():
        async with AsyncAgentSpaces() as client:
            space = await client.spaces.get(guarded.id)
            await space.exec("mkfifo pipe")
            read, _ = await asyncio.gather(
                space.exec("cat pipe"), space.exec("echo a >pipe")
            )
            assert read.stdout == "a\n"
            assert (await space.exec("touch it", approve=approve)).success
            async with space.stream(
                [{"type": "shell", "command": "echo b; sleep 60"}]
            ) as stream:
                async for item in stream:
                    assert isinstance(item, types.Output)
                    break
                assert (await stream.cancel()).status == "cancelled"
            async with space.processes.start("echo c") as process:
                assert [piece.output async for piece in process.follow()] == ["c\n"]
            assert (await space.call_tool("run_shell", {"command": "false"})).failed

    asyncio.run(main())


def test_a_cancelled_block_still_destroys_its_space(client):
    async def work(entered):
        async with AsyncAgentSpaces() as other, other.spaces.create() as space:
            entered.set_result(space.id)
            await space.exec("sleep 60")

    async def main():
        entered = asyncio.get_running_loop().create_future()
        task = asyncio.create_task(work(entered))
        await entered
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        return entered.result()

    assert client.spaces.get(asyncio.run(main())).status == "destroyed"
