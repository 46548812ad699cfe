import { definitions } from '../generated/tools.js';

export type ToolName = (typeof definitions)[number]['name'];

/** A tool has only those that its schema names. */
export interface Arguments {
  code: string;
  command: string;
  path: string;
  content: string;
  timeout?: number;
  background?: boolean;
  old_text: string;
  new_text: string;
  replace_all?: boolean;
  recursive?: boolean;
}

const wanted = { string: 'a string', number: 'a number of seconds, such as 60', boolean: 'true or false' };

/** Checks a call against its tool's schema. What it throws tells a model how to mend the call. */
export function parseCall(name: string, input: unknown): [ToolName, Arguments] {
  const tool = definitions.find((each) => each.name === name);
  if (!tool) throw new Error(`there is no tool "${name}"; use one of ${definitions.map((each) => each.name).join(', ')}`);
  const properties: Record<string, { type: keyof typeof wanted }> = tool.inputSchema.properties;
  const required: readonly string[] = tool.inputSchema.required;
  const given = toObject(input);
  const unknown = Object.keys(given).find((key) => !Object.hasOwn(properties, key));
  if (unknown !== undefined)
    throw new Error(`${name} has no argument "${unknown}"; it takes ${Object.keys(properties).join(', ')}`);
  const checked: Record<string, unknown> = {};
  for (const [key, { type }] of Object.entries(properties)) {
    if (given[key] == null && !required.includes(key)) continue;
    // Small models put numbers and booleans in quotes.
    const value = type === 'string' ? given[key] : unquote(given[key]);
    if (typeof value !== type || (typeof value === 'number' && value < 0))
      throw new Error(`${name} needs "${key}" to be ${wanted[type]}`);
    checked[key] = value;
  }
  return [tool.name, checked as unknown as Arguments];
}

function unquote(value: unknown): unknown {
  try {
    return typeof value === 'string' ? JSON.parse(value) : value;
  } catch {
    return value;
  }
}

function toObject(input: unknown): Record<string, unknown> {
  const value = unquote(input || {});
  if (typeof value !== 'object' || value === null || Array.isArray(value))
    throw new Error('the arguments must be one JSON object');
  return value as Record<string, unknown>;
}
