// The ready-made tools in the shapes of the providers' APIs. The types fit those of their SDKs, and need neither.
import { definitions } from './generated/tools.js';
import type { Space } from './space.js';
import type { CallOptions } from './transport.js';

type Schema = {
  type: 'object';
  properties: Record<string, unknown>;
  required: string[];
  additionalProperties: boolean;
};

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

/** The server passes on images of these types alone. */
type ImageType = 'image/png' | 'image/jpeg' | 'image/gif' | 'image/webp';

export interface AnthropicToolResult {
  type: 'tool_result';
  tool_use_id: string;
  is_error: boolean;
  content: (
    | { type: 'text'; text: string }
    | { type: 'image'; source: { type: 'base64'; media_type: ImageType; data: string } }
  )[];
}

/** Carries out a `tool_use` block, as `space.callTool` does, and returns the block that answers it. */
export async function runAnthropicTool(
  space: Space,
  block: { type?: 'tool_use'; id: string; name: string; input: unknown },
  options?: CallOptions,
): Promise<AnthropicToolResult> {
  const { text, failed, images } = await space.callTool(block.name, block.input, options);
  const content: AnthropicToolResult['content'] = [{ type: 'text', text }];
  for (const { mimeType, data } of images)
    content.push({ type: 'image', source: { type: 'base64', media_type: mimeType as ImageType, data } });
  return { type: 'tool_result', tool_use_id: block.id, is_error: failed, content };
}

/** Carries out one of a message's `tool_calls`, as `space.callTool` does, and returns the message that answers it, which holds no image. */
export async function runOpenAITool(
  space: Space,
  call: { type?: string; id: string; function?: { name: string; arguments: string } },
  options?: CallOptions,
): Promise<{ role: 'tool'; tool_call_id: string; content: string }> {
  const { text } = await space.callTool(call.function?.name ?? '', call.function?.arguments, options);
  return { role: 'tool', tool_call_id: call.id, content: text };
}

export interface OpenAIResponsesToolResult {
  type: 'function_call_output';
  call_id: string;
  output: ({ type: 'input_text'; text: string } | { type: 'input_image'; image_url: string })[];
}

/** Carries out a `function_call` item, as `space.callTool` does, and returns the item that answers it. */
export async function runOpenAIResponsesTool(
  space: Space,
  call: { type?: 'function_call'; call_id: string; name: string; arguments: string },
  options?: CallOptions,
): Promise<OpenAIResponsesToolResult> {
  const { text, images } = await space.callTool(call.name, call.arguments, options);
  const output: OpenAIResponsesToolResult['output'] = [{ type: 'input_text', text }];
  for (const { mimeType, data } of images)
    output.push({ type: 'input_image', image_url: `data:${mimeType};base64,${data}` });
  return { type: 'function_call_output', call_id: call.call_id, output };
}
