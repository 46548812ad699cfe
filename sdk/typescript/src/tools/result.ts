export interface ToolImage {
  mimeType: 'image/png' | 'image/jpeg' | 'image/gif' | 'image/webp';
  /** In base64. */
  data: string;
}

/** What a model's call came to. All of it comes from the space. */
export interface ToolResult {
  /** Never empty. */
  text: string;
  isError: boolean;
  images: ToolImage[];
}

const signatures: [ToolImage['mimeType'], RegExp][] = [
  ['image/png', /^\x89PNG/],
  ['image/jpeg', /^\xff\xd8\xff/],
  ['image/gif', /^GIF8[79]a/],
  ['image/webp', /^RIFF.{4}WEBP/s],
];

/** A provider refuses the whole conversation over an image with more base64 than this. */
const maxImageLength = 5 << 20;

/** Goes by an image's first bytes, since a provider also refuses one that is not what it claims. */
export function toImage(encoded: unknown): ToolImage | undefined {
  if (typeof encoded !== 'string' || encoded.length > maxImageLength) return undefined;
  const bytes = Buffer.from(encoded, 'base64');
  const found = signatures.find(([, signature]) => signature.test(bytes.toString('latin1', 0, 12)));
  return found && { mimeType: found[0], data: bytes.toString('base64') };
}

export function imageIn(forms: Record<string, unknown>): ToolImage | undefined {
  return signatures.map(([mimeType]) => toImage(forms[mimeType])).find(Boolean);
}

/** Joins those parts that are not empty. */
export function joinLines(...parts: (string | false | undefined)[]): string {
  return parts
    .map((part) => (part || '').trimEnd())
    .filter(Boolean)
    .join('\n');
}

/** Keeps the start and the end, where the error usually is, and splits no character. */
export function clip(text: string, limit: number): string {
  const roomForNote = 50;
  if (text.length <= Math.max(limit, roomForNote)) return text;
  const half = Math.max(0, limit - roomForNote) >> 1;
  const head = text.slice(0, half).replace(/\p{Surrogate}$/u, '');
  const tail = text.slice(text.length - half).replace(/^\p{Surrogate}/u, '');
  return `${head}\n[... ${text.length - head.length - tail.length} characters left out ...]\n${tail}`;
}
