import base64
import json

import pytest

from agent_spaces import anthropic_tools, openai_tools

PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAA"
    "AACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg=="
)


def test_every_tool_on_offer_can_be_called(space):
    calls = {
        "execute_python": ({"code": "print(1); 6 * 7"}, "1\n42"),
        "run_shell": ({"command": "mkdir /tmp/bare; echo a"}, "a\n[exit code 0]"),
        "write_file": ({"path": "note", "content": "é\n"}, "Wrote 3 bytes to note."),
        "read_file": ({"path": "note"}, "é\n"),
        "edit_file": (
            {"path": "note", "old_text": "é", "new_text": "e"},
            "Edited note.",
        ),
        "list_files": ({"path": "/tmp/bare"}, "[the directory is empty]"),
        "search_files": ({"pattern": "e", "path": "note"}, "note:1:e"),
        "check_background": (
            {"id": space.processes.start("echo a").id, "timeout": 60},
            "a\n[it has ended, with exit code 0]",
        ),
    }
    forms = zip(
        anthropic_tools(), openai_tools(), openai_tools("responses"), strict=True
    )
    for anthropic, chat, responses in forms:
        assert anthropic["input_schema"] == chat["function"]["parameters"]
        assert chat["function"].items() <= responses.items()
        arguments, text = calls.pop(anthropic["name"])
        result = space.call_tool(anthropic["name"], json.dumps(arguments))
        assert not result.failed
        assert result.for_openai("c") == {
            "role": "tool",
            "tool_call_id": "c",
            "content": text,
        }
    assert not calls


@pytest.mark.parametrize(
    ("name", "arguments", "said"),
    [
        ("rm", {}, "there is no tool"),
        ("run_shell", '{"command": ', "JSON object"),
        ("run_shell", {"cmd": "ls"}, "cmd"),
        ("run_shell", {"command": "exit 3"}, "[exit code 3]"),
        ("run_shell", {"command": "touch x"}, "denied by the policy"),
    ],
)
def test_a_failure_is_a_result_that_says_why(guarded, name, arguments, said):
    result = guarded.call_tool(name, arguments)
    assert result.failed
    assert said in result.text


def test_a_picture_is_an_image_block(space):
    space.files.write("p.png", PNG)
    block = space.call_tool("read_file", {"path": "p.png"}).for_anthropic("t")
    assert (block["tool_use_id"], block["is_error"]) == ("t", False)
    source = block["content"][1]["source"]
    assert (source["media_type"], base64.b64decode(source["data"])) == (
        "image/png",
        PNG,
    )
