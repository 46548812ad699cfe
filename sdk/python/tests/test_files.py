import asyncio
import io
import os
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from agent_spaces import (
    AgentSpaces,
    AsyncAgentSpaces,
    ConflictError,
    ForbiddenError,
    Space,
    TooLargeError,
    ValidationError,
)
from agent_spaces._sync.files import Files


def test_a_watch_sees_what_the_other_file_calls_do(space: Space) -> None:
    assert space.files.mkdir("seen/b") and not space.files.mkdir("seen/b")
    with space.files.watch("seen", recursive=True) as changes:
        space.files.write("seen/b/f", "abc")
        space.files.move("seen/b/f", "seen/g")
        found = space.files.stat("seen/g", user="agent")
        [match] = space.files.search("b", path="seen").matches
        assert (match.path, match.line, match.text) == ("seen/g", 1, "abc")
        assert (found.size, found.mode, found.owner) == (3, 0o644, "agent")
        with pytest.raises(ConflictError) as raised:
            space.files.move("seen/g", "seen/b")
        assert raised.value.details["reason"] == "exists"
        space.files.move("seen", "unseen")
        assert [f"{change.type} {change.path}" for change in changes] == [
            "create seen/b/f",
            "rename seen/b/f",
            "create seen/g",
            "rename seen",
        ]
    with pytest.raises(ValidationError, match="sudo"):
        space.files.read("/etc/passwd", user="root")


def test_an_asynchronous_watch_can_be_left(space: Space, tmp_path: Path) -> None:
    (tmp_path / "f").write_text("x")

    async def main() -> None:
        async with AsyncAgentSpaces() as client:
            files = (await client.spaces.get(space.id)).files
            await files.mkdir("left")
            async with files.watch("left") as changes:
                await files.upload_dir(tmp_path, "left")
                assert (await anext(aiter(changes))).path == "left/f"

    asyncio.run(main())


def test_a_directory_goes_up_and_comes_down(space: Space, tmp_path: Path) -> None:
    source, long = tmp_path / "source", "d/" + "表" * 80
    (source / "d/empty").mkdir(parents=True)
    (source / "left").mkdir()
    (source / long).write_text("#!")
    (source / long).chmod(0o755)
    (source / "link").symlink_to(long)
    (source / "out").symlink_to("/etc")
    os.mkfifo(source / "fifo")
    sent = space.files.upload_dir(source, "up", exclude=lambda name: name == "left")
    assert sent.size == 2

    def check(copy: Path) -> None:
        names = sorted(str(path.relative_to(copy)) for path in copy.rglob("*"))
        assert names == ["d", "d/empty", long, "link"]
        assert os.readlink(copy / "link") == long and os.access(copy / long, os.X_OK)
        assert (copy / "link").read_text() == "#!"

    for overwrite in (False, True):
        skipped = space.files.download_dir("up", tmp_path / "a", overwrite=overwrite)
        assert skipped == ["out"]
        check(tmp_path / "a")
    with pytest.raises(ValidationError, match="not empty"):
        space.files.download_dir("up", tmp_path / "a")
    space.exec("truncate -s 20M up/sparse")
    with pytest.raises(TooLargeError):
        space.files.download_dir("up", tmp_path / "b", max_bytes=1 << 20)
    space.exec("chmod 0 up/sparse")
    with pytest.raises(ForbiddenError, match="sparse"):
        space.files.download_dir("up", tmp_path / "b")
    check(tmp_path / "b")
    space.files.delete("up", recursive=True)


def entry(name: str, kind: bytes = tarfile.REGTYPE, to: str = "") -> tarfile.TarInfo:
    made = tarfile.TarInfo(name)
    made.type, made.linkname, made.mode = kind, to, 0o6755
    return made


HERE = entry("here", tarfile.SYMTYPE, ".")


@pytest.mark.parametrize(
    ("entries", "refused"),
    [
        ([entry("a/../../secret")], True),
        ([HERE, entry("here/up", tarfile.SYMTYPE, "..")], True),
        ([HERE, entry("up", tarfile.SYMTYPE, "here/..")], False),
        ([entry("old-dir/secret")], True),
        ([entry("old-link"), entry("old-hard"), entry("up")], False),
        ([entry("up", tarfile.LNKTYPE, "../secret")], False),
    ],
)
def test_a_hostile_archive_changes_nothing_outside(
    tmp_path: Path, entries: list[tarfile.TarInfo], refused: bool
) -> None:
    with tarfile.open(fileobj=(body := io.BytesIO()), mode="w") as archive:
        for each in entries:
            archive.addfile(each)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            self.send_response(200)
            self.send_header("Content-Type", "application/x-tar")
            self.end_headers()
            self.wfile.write(body.getvalue())

    (inside := tmp_path / "in").mkdir()
    (secret := tmp_path / "secret").write_text("safe")
    (inside / "old-dir").symlink_to("..")
    (inside / "old-link").symlink_to("../secret")
    (inside / "old-hard").hardlink_to(secret)
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        with AgentSpaces(f"http://127.0.0.1:{server.server_port}") as client:
            files = Files(client._transport, "/spaces/spc_1")
            if refused:
                with pytest.raises(ValidationError):
                    files.download_dir(".", inside, overwrite=True)
            else:
                files.download_dir(".", inside, overwrite=True)
    assert sorted(os.listdir(tmp_path)) == ["in", "secret"]
    assert secret.read_text() == "safe" and not (inside / "up/secret").exists()
    assert not any(path.lstat().st_mode & 0o6000 for path in inside.iterdir())
