import io
import os
import pickle
import tarfile
from datetime import timedelta
from importlib import resources
from pathlib import PurePosixPath

import pytest

import agent_spaces
from agent_spaces import NotFoundError, PolicyDeniedError, ValidationError


def test_the_package_under_test_is_the_typed_wheel():
    assert "/src/" not in agent_spaces.__file__
    assert (resources.files("agent_spaces") / "py.typed").is_file()


def test_a_with_block_destroys_its_space_even_after_an_exception(client):
    with pytest.raises(ZeroDivisionError), client.spaces.create(name="brief") as space:
        assert (space.name, space.status, space.policy) == (
            "brief",
            "ready",
            "standard",
        )
        raise ZeroDivisionError
    assert space.status == client.spaces.get(space.id).status == "destroyed"
    client.spaces.delete(space.id)


def test_options_are_snake_case_and_a_users_own_keys_stay(client):
    metadata = {"user_id": "1", "camelCase": {"memory_mb": [None]}, "gone": "x"}
    with client.spaces.create(
        env={"my_var": "a", "myVar": "b"},
        metadata=metadata,
        limits={"memory_mb": 256},
        ttl_seconds=600,
        image=None,
    ) as space:
        assert (space.metadata, space.limits.memory_mb) == (metadata, 256)
        assert space.exec("echo $my_var$myVar$o_k", env={"o_k": "c"}).stdout == "abc\n"
        assert client.spaces.list(metadata={"user_id": "1"}) == [space.refresh()]
        assert space.usage().disk_bytes is not None
        expiry = space.expires_at
        assert space.extend(timedelta(minutes=1)).expires_at - expiry == timedelta(
            0, 60
        )
        space.update(name="renamed", metadata={"gone": None})
        assert (space.name, set(space.metadata)) == (
            "renamed",
            {"user_id", "camelCase"},
        )


def test_a_refusal_is_typed_and_names_its_field(client):
    with pytest.raises(ValidationError) as refused:
        client.spaces.create(limits={"memory_mb": 1})
    error = pickle.loads(pickle.dumps(refused.value))
    assert (error.status, error.details["field"]) == (400, "limits.memoryMb")
    assert error.request_id.startswith("req_")
    with pytest.raises(ValidationError, match="polcy"):
        client.spaces.create(polcy="restrictive")
    for missing in "spc_none", "..", "a/b":
        with pytest.raises(NotFoundError) as absent:
            client.spaces.get(missing)
        assert absent.value.code == "SPACE_NOT_FOUND"
    with pytest.raises(ValidationError, match="empty"):
        client.spaces.get("")


def test_fork_pause_and_snapshot_keep_the_files(client):
    with client.spaces.create() as source:
        source.files.write("kept", "1")
        with source.fork(name="twin") as twin:
            assert (twin.name, twin.files.read("kept")) == ("twin", "1")
        assert source.pause(keep_processes=True).frozen
        assert source.pause().status == "paused"
        assert not source.frozen
        assert source.snapshot("py/kept:1").kind == "snapshot"
    with client.spaces.create(image="py/kept:1") as restored:
        assert restored.files.read("kept") == "1"
    assert "py/kept:1" in [image.name for image in client.images.list()]
    client.images.delete("py/kept:1")
    assert "py/kept:1" not in [image.name for image in client.images.list()]


@pytest.mark.parametrize("name", ["-表 #1+50%?.txt", "%2F", "a\\b", "...", "d/e/f"])
def test_any_file_name_arrives_as_written(space, name):
    space.files.write(name, "é\r\n")
    assert space.exec('cat "./$NAME"', env={"NAME": name}).stdout == "é\r\n"
    assert space.files.read(name) == "é\r\n"
    assert name in [entry.path for entry in space.files.list(recursive=True)]
    space.files.delete(name)
    with pytest.raises(NotFoundError):
        space.files.read(name)


@pytest.mark.parametrize("path", ["..", "../..", "a/../.."])
def test_a_path_that_climbs_out_reaches_no_other_route(space, path):
    with pytest.raises(ValidationError):
        space.files.delete(path)
    assert space.refresh().status != "destroyed"


def test_bytes_and_open_files_go_both_ways(space):
    data = b"\xff" + os.urandom(3 << 20)
    assert space.files.write(PurePosixPath("/tmp/big"), io.BytesIO(data)).size == len(
        data
    )
    space.files.download("/tmp/big", copy := io.BytesIO())
    assert copy.getvalue() == space.files.read_bytes("/tmp/big") == data
    with pytest.raises(ValidationError, match="read_bytes"):
        space.files.read("/tmp/big")
    space.files.write("dir/empty", b"")
    assert space.files.read("dir/empty") == ""
    with pytest.raises(ValidationError, match="not a directory"):
        space.files.list("dir/empty")
    space.files.delete("dir", recursive=True)


def test_a_directory_is_copied_as_a_tar_archive(space):
    space.files.write("tree/deep/leaf", "green")
    space.files.read_tar("tree", archive := io.BytesIO())
    archive.seek(0)
    space.files.write_tar("copied", archive)
    assert space.files.read("copied/deep/leaf") == "green"


def test_a_transfer_that_is_cut_short_raises_and_names_the_files(client):
    overrides = {"filesystem": {"blocked_paths": ["*.pem"]}}
    with client.spaces.create(policy_overrides=overrides) as space:
        with pytest.raises(PolicyDeniedError):
            space.files.write("secret.pem", bytes(3 << 20))
        space.exec("yes | head -c 300000 >a; touch z.pem")
        with pytest.raises(PolicyDeniedError, match=r"z\.pem") as raised:
            space.files.read_tar(".", archive := io.BytesIO())
        assert raised.value.details["paths"] == ["z.pem"]
        archive.seek(0)
        with tarfile.open(fileobj=archive) as entries:
            assert entries.getnames() == ["a"]

        space.exec("rm z.pem; chmod 0 a")
        with pytest.raises(agent_spaces.ForbiddenError, match='"a"'):
            space.files.read_tar(".", io.BytesIO())


def test_a_process_takes_input_and_is_followed_to_its_end(space):
    with space.processes.start("wc -c; exit 3") as process:
        assert process.id in [p.id for p in space.processes.list(status="running")]
        process.write(b"\xff" * ((1 << 20) + 1), close=True)
        assert "".join(piece.output for piece in process.follow()) == "1048577\n"
        assert (process.exit_code, process.read(4).output) == (3, "577\n")
    with pytest.raises(NotFoundError):
        space.processes.get(process.id)
    assert space.processes.start("sleep 60").signal("SIGKILL").wait().exit_code == 137


def test_a_port_is_reached_directly_and_by_a_preview(space):
    space.files.write("site/page.txt", "served")
    with space.processes.start("python3 -um http.server 8123", cwd="site") as server:
        next(piece for piece in server.follow() if "Serving" in piece.output)
        assert space.fetch(8123, "/page.txt?a=b").text == "served"
        assert space.fetch(8123, "/../../page.txt").text == "served"
        assert space.preview(8123, ttl_seconds=60).port == 8123


def test_a_desktop_names_the_limit_that_it_needs(client):
    with (
        client.spaces.create(limits={"memory_mb": 128}) as space,
        pytest.raises(agent_spaces.NotSupportedError, match="memoryMb"),
    ):
        space.desktop()


def test_a_task_is_followed_resumed_and_cancelled(client):
    task = client.tasks.create("print 42")
    assert [event.type for event in task.follow()] == ["code", "result"]
    assert (task.status, task.stdout, task.succeeded) == ("ran", "42\n", True)
    failed = client.tasks.create("print 41", test="assert False", max_attempts=1).wait()
    assert (failed.status, failed.succeeded) == ("failed", False)
    assert len(failed.resume(max_attempts=1).wait().attempts) == 2
    stuck = client.tasks.create("never answer").cancel()
    assert client.tasks.get(stuck.id).status == "cancelled"
    assert task.id in [each.id for each in client.tasks.list(status="ran")]
