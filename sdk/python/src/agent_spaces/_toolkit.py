"""The ready-made tools for a model, in each provider's shapes."""

import json
from importlib import resources
from typing import Any, Literal

from . import types


def _definitions(schema_key: str) -> list[dict[str, Any]]:
    tools = json.loads((resources.files("agent_spaces") / "tools.json").read_bytes())
    for tool in tools:
        tool[schema_key] = tool.pop("inputSchema")
    return list(tools)


# The lists hold Any, so that they pass for the providers' own types.
def anthropic_tools() -> list[Any]:
    """Returns the `tools` for Anthropic's Messages API."""
    return _definitions("input_schema")


def openai_tools(api: Literal["chat", "responses"] = "chat") -> list[Any]:
    """Returns the `tools` for OpenAI's Chat Completions or Responses API."""
    tools = _definitions("parameters")
    if _is_chat(api):
        return [{"type": "function", "function": tool} for tool in tools]
    return [{"type": "function", **tool, "strict": False} for tool in tools]


def _is_chat(api: str) -> bool:
    if api not in ("chat", "responses"):
        raise ValueError(f'api must be "chat" or "responses", not {api!r}')
    return api == "chat"


class ToolResult(types.ToolResult):
    """What a model's call came to. `text` is never empty."""

    def for_anthropic(self, tool_use_id: str) -> Any:
        """Returns a `tool_result` block, with the images."""
        content: list[Any] = [{"type": "text", "text": self.text}]
        for image in self.images:
            source = {
                "type": "base64",
                "media_type": image.mime_type,
                "data": image.data,
            }
            content.append({"type": "image", "source": source})
        return {
            "type": "tool_result",
            "tool_use_id": tool_use_id,
            "content": content,
            "is_error": self.failed,
        }

    def for_openai(
        self, call_id: str, api: Literal["chat", "responses"] = "chat"
    ) -> Any:
        """Returns a tool message, or a `function_call_output`, with the text alone."""
        if _is_chat(api):
            return {"role": "tool", "tool_call_id": call_id, "content": self.text}
        return {"type": "function_call_output", "call_id": call_id, "output": self.text}
