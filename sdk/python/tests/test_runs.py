import pytest

from agent_spaces import (
    AgentSpaces,
    ApprovalRequiredError,
    ConflictError,
    OperationError,
    PolicyDeniedError,
    types,
)


def shell(*commands):
    return [{"type": "shell", "command": command} for command in commands]


def test_each_operation_gets_an_event_of_its_own_class(space):
    edits = [
        {"old_content": "a", "new_content": "b"},
        {"oldContent": "b", "newContent": "c"},
    ]
    run = space.run(
        operations=[
            {"type": "createFile", "path": "edited", "content": "a"},
            {"type": "editFile", "path": "edited", "edits": edits},
            *shell("cat edited; exit 2", "true"),
        ],
        stop_on_error=True,
    )
    created, edited, ran = run.events
    assert (type(created), created.bytes_written) == (types.CreateFileEvent, 1)
    assert (edited.edits_applied, ran.stdout, ran.exit_code) == (2, "c", 2)
    assert (run.status, run.succeeded) == ("completed", False)
    assert run.started_at <= run.completed_at
    assert space.runs.get(run.id) == run


def test_a_one_shot_run_takes_a_spaces_options(client):
    run = client.run(shell("echo $a_b"), space={"env": {"a_b": "1"}, "ttl_seconds": 60})
    assert (run.succeeded, run.events[0].stdout) == (True, "1\n")


def test_exec_returns_a_failure_and_raises_a_refusal(space):
    assert space.exec("cat; false", stdin="in").stdout == "in"
    assert space.exec("sleep 60", timeout=0.05).timed_out
    with pytest.raises(OperationError, match="nope"):
        space.exec("true", cwd="nope")
    with pytest.raises(PolicyDeniedError) as denied:
        space.exec("sudo true")
    assert denied.value.details["rule"] == "shell.blockedPatterns"
    assert space.audit(outcome="denied", limit=1)[0].target == "sudo true"


def test_cells_share_their_state(space):
    space.run_code("x = 6")
    assert space.run_code("x * 7").results == [{"text/plain": "42"}]
    assert space.run_code("1 / 0").exception.name == "ZeroDivisionError"
    assert [kernel.context for kernel in space.kernels.list()] == ["default"]
    assert space.kernels.fork("default", "copy").context == "copy"
    cell = space.run_code("print(x); x", context="copy")
    assert [(each.text, each.index, each.main) for each in cell.outputs] == [
        ("6\n", None, False),
        ("", 0, True),
    ]
    space.kernels.stop("copy")
    space.kernels.stop()
    assert space.kernels.list() == []


def test_a_run_outlasts_the_timeout_of_ordinary_requests(space, relay, monkeypatch):
    monkeypatch.setattr("agent_spaces._http._MAX_FAULTS", 20)  # for the GET
    with AgentSpaces(relay.url, timeout=0.3) as hasty:
        assert hasty.spaces.get(space.id).exec("sleep 0.6").success
    assert relay.sent.count(b"POST ") == 1


def test_a_waiting_run_is_approved_denied_or_cancelled(guarded):
    run = guarded.run(shell("touch yes", "touch no", "touch never"))
    assert run.pending_approval.details["command"] == "touch yes"
    assert run.approve().deny("not that").cancel().status == "cancelled"
    names = {entry.name for entry in guarded.files.list()}
    assert names & {"yes", "no", "never"} == {"yes"}
    with pytest.raises(ConflictError):
        run.approve()


def test_exec_asks_its_approver_or_raises(guarded):
    assert guarded.exec("touch a", approve=lambda pending: True).success
    with pytest.raises(PolicyDeniedError):
        guarded.exec("touch b", approve=lambda pending: "no")
    with pytest.raises(ApprovalRequiredError) as asked:
        guarded.exec("touch c")
    with asked.value.run.stream_answer(True) as stream:
        assert [type(item) for item in stream] == [types.ShellEvent]
        assert stream.wait().succeeded


def test_an_approver_that_comes_second_gets_the_run_as_it_ended(guarded):
    def late(pending):
        guarded.runs.list(status="awaiting_approval", limit=1)[0].deny()
        return True

    run = guarded.run(shell("touch late"), approve=late)
    assert (run.status, run.events[-1].type) == ("completed", "policyDenied")


def test_a_stream_keeps_every_kind_of_line_separator(space):
    text = "a\u2028b\x85c\u2029\r\x0c" * 20000
    operation = {"type": "shell", "command": "cat", "stdin": text}
    with space.stream([operation]) as stream:
        *pieces, event = stream
    assert "".join(piece.data for piece in pieces) == event.stdout == text
    assert stream.wait().events == [event]


def test_a_stream_left_early_can_be_awaited_or_cancelled(space):
    with space.stream(
        shell("echo a; until [ -e go ]; do sleep .01; done; seq 99999")
    ) as stream:
        assert next(iter(stream)).data == "a\n"
    run = space.runs.get(stream.run_id)
    assert run.status == "running"
    space.files.write("go", "")
    assert stream.wait().succeeded
    assert run.wait().succeeded
    with space.stream(shell("seq 999999; sleep 60")) as stream:
        for _ in stream:
            assert stream.cancel().status == "cancelled"
            break


def test_a_list_walks_its_pages(guarded, monkeypatch):
    monkeypatch.setattr("agent_spaces._sync.transport._PAGE_SIZE", 2)
    made = [guarded.run([{"type": "message", "content": "hi"}]).id for _ in range(5)]
    assert [run.id for run in guarded.runs.list()][:5] == made[::-1]
    assert [run.id for run in guarded.runs.list(limit=3)] == made[:1:-1]
