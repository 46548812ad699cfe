// The ready-made tools in the shapes of the providers' APIs. The types fit those of their SDKs, and need neither.
import { definitions } from '../generated/tools.js';
import type { Space } from '../space.js';
import type { ToolImage } from './result.js';
import { runTool, type ToolOptions } from './run-tool.js';

type Schema = { type: 'object'; properties: Record<string, unknown>; required: string[]; additionalProperties: boolean };

const functions = definitions.map(
  ({ name, description, inputSchema }): { name: string; description: string; parameters: Schema } => ({
    name,
    description,
    parameters: { ...inputSchema, required: [...inputSchema.required] },
  }),
);

/** `tools` for Anthropic's Messages API. */
export const anthropicTools = functions.map(({ parameters, ...tool }) => ({ ...tool, input_schema: parameters }));
/** `tools` for OpenAI's Chat Completions API. */
export const openaiTools = functions.map((tool) => ({ type: 'function' as const, function: tool }));
/** `tools` for OpenAI's Responses API. */
export const openaiResponsesTools = functions.map((tool) => ({ type: 'function' as const, ...tool, strict: false }));

export interface AnthropicToolResult {
  type: 'tool_result';
  tool_use_id: string;
  is_error: boolean;
  content: (
    | { type: 'text'; text: string }
    | { type: 'image'; source: { type: 'base64'; media_type: ToolImage['mimeType']; data: string } }
  )[];
}

/** Carries out a `tool_use` block, as `runTool` does, and returns the block that answers it. */
export async function runAnthropicTool(
  space: Space,
  block: { type?: 'tool_use'; id: string; name: string; input: unknown },
  options?: ToolOptions,
): Promise<AnthropicToolResult> {
  const { text, isError, images } = await runTool(space, block.name, block.input, options);
  const content: AnthropicToolResult['content'] = [{ type: 'text', text }];
  for (const { mimeType, data } of images)
    content.push({ type: 'image', source: { type: 'base64', media_type: mimeType, data } });
  return { type: 'tool_result', tool_use_id: block.id, is_error: isError, content };
}

/** Carries out one of a message's `tool_calls`, as `runTool` does, and returns the message that answers it, which holds no image. */
export async function runOpenAITool(
  space: Space,
  call: { type?: string; id: string; function?: { name: string; arguments: string } },
  options?: ToolOptions,
): Promise<{ role: 'tool'; tool_call_id: string; content: string }> {
  const { text } = await runTool(space, call.function?.name ?? '', call.function?.arguments, options);
  return { role: 'tool', tool_call_id: call.id, content: text };
}

export interface OpenAIResponsesToolResult {
  type: 'function_call_output';
  call_id: string;
  output: ({ type: 'input_text'; text: string } | { type: 'input_image'; image_url: string })[];
}

/** Carries out a `function_call` item, as `runTool` does, and returns the item that answers it. */
export async function runOpenAIResponsesTool(
  space: Space,
  call: { type?: 'function_call'; call_id: string; name: string; arguments: string },
  options?: ToolOptions,
): Promise<OpenAIResponsesToolResult> {
  const { text, images } = await runTool(space, call.name, call.arguments, options);
  const output: OpenAIResponsesToolResult['output'] = [{ type: 'input_text', text }];
  for (const { mimeType, data } of images) output.push({ type: 'input_image', image_url: `data:${mimeType};base64,${data}` });
  return { type: 'function_call_output', call_id: call.call_id, output };
}
