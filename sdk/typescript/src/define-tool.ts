import { invalid } from './errors.js';

type Fields<Properties, Needed> = {
  -readonly [Name in keyof Properties & Needed]: Described<Properties[Name]>;
} & { -readonly [Name in Exclude<keyof Properties, Needed>]?: Described<Properties[Name]> };

interface Primitives {
  string: string;
  number: number;
  integer: number;
  boolean: boolean;
  null: null;
  array: unknown[];
  object: Record<string, unknown>;
}

/** The type that a JSON Schema describes, as far as its `enum`, `properties`, `required`, `items` and `type` say. */
type Described<Schema> = Schema extends { enum: readonly (infer Choice)[] }
  ? Choice
  : Schema extends { properties: infer Properties }
    ? Fields<Properties, Schema extends { required: readonly (infer Name)[] } ? Name : never>
    : Schema extends { items: infer Item }
      ? Described<Item>[]
      : Schema extends { type: infer Type extends keyof Primitives }
        ? Primitives[Type]
        : unknown;

export interface ToolContext {
  /** The space whose code made the call. */
  spaceId: string;
  /** Aborted when nobody waits for the result any more. */
  signal: AbortSignal;
}

/** A function of this program that code in a space may call. */
export interface Tool<Input = never, Schema extends object = object> {
  name: string;
  description?: string;
  /** A JSON Schema, against which the server checks the arguments. By default any object. */
  inputSchema?: Schema;
  /** A JSON Schema for the result, which gives it a type in the space. */
  outputSchema?: object;
  /** Makes each call wait until its run is approved. */
  requireApproval?: boolean;
  /** Calls may overlap. The result goes back as JSON, and what is thrown is raised in the space. */
  handler: (input: Input, context: ToolContext) => unknown;
}

/** Returns the tool, with its handler's input typed by its schema. */
export function defineTool<const Schema extends object = { type: 'object' }, Input = Described<Schema>>(
  tool: Tool<Input, Schema>,
): Tool<Input, Schema> {
  if (typeof tool.handler !== 'function') throw invalid(`the tool ${tool.name} needs a handler function`);
  return tool;
}
