"""Builds a task's image, forks it eight ways, and tests a patch in each fork.

Usage: python3 agent.py OUTPUT_DIR [BASE_IMAGE]

It needs the Python SDK, and a server that has the base image or may pull it.
"""

import asyncio
import sys
from pathlib import Path

from agent_spaces import AsyncAgentSpaces, AsyncSpace

BUG = "if proto and proto not in permitted_protocols:"
# These stand for a model's attempts.
PATCHES = [
    "if proto and proto.lower() not in permitted_protocols:",
    "if proto and proto.upper() not in permitted_protocols:",
    "if proto and proto.casefold() not in permitted_protocols:",
    "if proto and proto.islower() and proto not in permitted_protocols:",
    "if False:",
    "if proto.lower() not in permitted_protocols:",
    "if proto and proto.lower() not in [p.lower() for p in permitted_protocols]:",
    "if proto and proto.lower() not in permitted_protocols",
]


async def attempt(source: AsyncSpace, patch: str, diff: Path) -> None:
    async with await source.fork() as fork:
        # Relative paths start in /testbed, the image's WORKDIR.
        code = await fork.files.read("tornado/escape.py")
        await fork.files.write("tornado/escape.py", code.replace(BUG, patch))
        # The session keeps the directory and the function for the next command.
        await fork.exec(
            'cd tornado/test; check() { PYTHONPATH=/testbed python3 -m unittest "$@"; }',
            session="agent",
        )
        tests = await fork.exec("check issue_test escape_test", session="agent")
        changes = await fork.exec("git diff", session="agent")
    diff.write_text(changes.stdout)
    print(diff.name, "passed" if tests.success else "failed")


async def main(output: Path, args: dict[str, str]) -> None:
    output.mkdir(parents=True, exist_ok=True)
    async with AsyncAgentSpaces() as client:
        # Only the build has a network. A second run takes every step from the cache.
        image = await client.images.build(
            Path(__file__).parent,
            name="tornado-task",
            args=args,
            policy="permissive",
            on_log=lambda log: print(log.text, end="", file=sys.stderr),
        )
        async with client.spaces.create(image=image.name) as source:
            await asyncio.gather(
                *(
                    attempt(source, patch, output / f"attempt-{number}.diff")
                    for number, patch in enumerate(PATCHES, 1)
                )
            )


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    asyncio.run(main(Path(sys.argv[1]), {"BASE": sys.argv[2]} if sys.argv[2:] else {}))
