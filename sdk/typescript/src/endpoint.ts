import { readFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { isAbsolute, join } from 'node:path';
import { invalid, UnauthorizedError } from './errors.js';

export interface ClientOptions {
  /** By default `$AGENT_SPACES_BASE_URL`, then the local server's address, then `http://127.0.0.1:3000`. */
  baseUrl?: string | undefined;
  /** By default `$AGENT_SPACES_API_KEY`, then the key that the local server saved, which goes to no other address. */
  apiKey?: string | undefined;
  /** The local server's data directory. By default `$AGENT_SPACES_DATA_DIR`, then where `spaces serve` keeps it. */
  dataDir?: string | undefined;
  /** The most milliseconds that one request spends waiting between tries. Two minutes by default; 0 means one try. */
  retryFor?: number | undefined;
}

export interface Endpoint {
  baseUrl: string;
  apiKey: string;
  /** The key is the local server's saved one, which no proxy may see. */
  direct: boolean;
}

export function findEndpoint(options: ClientOptions): Endpoint {
  const givenUrl = (options.baseUrl || process.env.AGENT_SPACES_BASE_URL)?.trim();
  const givenKey = (options.apiKey || process.env.AGENT_SPACES_API_KEY)?.trim();
  const localUrl = givenUrl && givenKey ? '' : readPublished(options, 'server.url');
  const baseUrl = parseBaseUrl(givenUrl || localUrl || 'http://127.0.0.1:3000');
  if (givenKey) {
    if (!/^[ -~]+$/.test(givenKey)) throw invalid('the API key holds a character that no key has; copy it again');
    return { baseUrl, apiKey: givenKey, direct: false };
  }
  const isLocal =
    localUrl && [baseUrl, baseUrl.replace('//localhost:', '//127.0.0.1:')].includes(parseBaseUrl(localUrl));
  const savedKey = isLocal && readPublished(options, 'admin.key');
  if (!savedKey) {
    const advice = 'set AGENT_SPACES_API_KEY, or start a local server with: spaces serve';
    throw new UnauthorizedError('NO_API_KEY', `no API key for ${baseUrl}; ${advice}`);
  }
  // Not baseUrl, since "localhost" may also lead to someone else's listener on ::1.
  return { baseUrl: parseBaseUrl(localUrl), apiKey: savedKey, direct: true };
}

function parseBaseUrl(text: string): string {
  const url = URL.canParse(text) ? new URL(text) : undefined;
  if (!url || !/^https?:$/.test(url.protocol) || url.username || url.password || url.search || url.hash) {
    throw invalid('the base URL must look like http://127.0.0.1:3000 or https://spaces.example.com');
  }
  return url.origin + url.pathname.replace(/\/+$/, '').replace(/\/v1$/, '');
}

function readPublished(options: ClientOptions, name: string): string {
  try {
    const dir = options.dataDir || process.env.AGENT_SPACES_DATA_DIR || defaultDataDir();
    return readFileSync(join(dir, name), 'utf8').trim();
  } catch {
    return ''; // no server, or another user's
  }
}

function defaultDataDir(): string {
  const base = process.env.XDG_DATA_HOME;
  return join(base && isAbsolute(base) ? base : join(homedir(), '.local', 'share'), 'agent-spaces');
}
