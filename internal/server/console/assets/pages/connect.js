import { h } from '../lib/dom.js';
import { copyable, heading, outsideLink } from '../parts/controls.js';

/**
 * @param {string} title
 * @param {import('../lib/dom.js').Child} about
 * @param {import('../lib/dom.js').Child[]} content
 */
function way(title, about, ...content) {
  return h('section.card.padded.stack', {}, h('div', {}, h('h2', {}, title), h('p.muted', {}, about)), content);
}

function view() {
  const { origin } = location;
  const request = [
    `curl ${origin}/v1/runs`,
    '-H "Authorization: Bearer $AGENT_SPACES_API_KEY"',
    `-d '{"operations": [{"type": "shell", "command": "echo hi"}]}'`,
  ];
  return [
    heading('Connect', ['Each way in needs an API key. Make one with ', h('code', {}, 'spaces keys create NAME'), '.']),
    way(
      'MCP',
      [
        ['Give an MCP host this URL and the header ', h('code', {}, 'Authorization: Bearer KEY')],
        ', and it gets a space of its own. The URL of a space that exists is under its Details.',
      ],
      copyable('the MCP URL', `${origin}/mcp`),
    ),
    way(
      'REST API',
      'This runs a command in a fresh space.',
      copyable('the request', request.join(' \\\n  ')),
      h('div.row', {}, outsideLink('/v1/docs', 'API docs'), outsideLink('/v1/openapi.json', 'OpenAPI document')),
    ),
    way(
      'Command line and SDKs',
      'The spaces command and the SDKs for TypeScript, Python and Go read these variables.',
      copyable('the variables', `export AGENT_SPACES_BASE_URL=${origin}\nexport AGENT_SPACES_API_KEY=KEY`),
    ),
  ];
}

/** @returns {import('../lib/loop.js').Page} */
export function connectPage() {
  return { key: 'connect', title: () => 'Connect', load: async () => {}, view };
}
