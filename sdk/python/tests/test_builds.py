import asyncio
import json
from pathlib import Path

import pytest

from agent_spaces import (
    AgentSpaces,
    AsyncAgentSpaces,
    BuildFailedError,
    NotSupportedError,
    types,
)

CASE = json.loads(
    (Path(__file__).parents[2] / "testdata/dockerignore.json").read_text()
)


def test_a_directory_is_built_without_sending_what_it_ignores(
    client: AgentSpaces, tmp_path: Path
) -> None:
    for name in CASE["kept"] + CASE["ignored"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        with (tmp_path / name).open("wb") as file:
            # The server would refuse a context with one of these.
            file.truncate(100 << 20 if name in CASE["ignored"] else 0)
    (tmp_path / ".dockerignore").write_bytes(CASE["dockerignore"].encode())
    (tmp_path / "Dockerfile").write_text(
        "FROM host\nARG my_arg\nWORKDIR /app\nCOPY . .\nRUN echo $my_arg"
    )
    logs: list[types.BuildLog] = []
    image = client.images.build(
        tmp_path,
        name="app",
        args={"my_arg": "said"},
        limits={"disk_mb": 64},
        on_log=logs.append,
    )
    assert (logs[-1].line, logs[-1].kind, logs[-1].text) == (5, "stdout", "said\n")
    with client.spaces.create(image=image.name) as space:
        found = space.exec("find * -type f").stdout.splitlines()
    assert sorted(found) == CASE["kept"]
    client.images.delete("app")
    assert client.images.clear_build_cache() == 2


def test_a_failed_build_names_its_line() -> None:
    async def build(last: str) -> None:
        async with AsyncAgentSpaces() as client:
            await client.images.build(name="bad", dockerfile="FROM host\n" + last)

    with pytest.raises(BuildFailedError, match="line 2") as failure:
        asyncio.run(build("RUN echo why; exit 3"))
    assert failure.value.details == {"line": 2, "exitCode": 3, "output": "why\n"}
    with pytest.raises(NotSupportedError, match="ONBUILD"):
        asyncio.run(build("ONBUILD RUN true"))
