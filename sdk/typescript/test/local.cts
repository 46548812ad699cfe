// Usage: local.cjs SPACE ADDRESS... Prints the address at which it found the space with no key given, or an error's code.
import sdk = require('@agent-spaces/sdk');

async function main(id: string, ...addresses: string[]): Promise<void> {
  for (const baseUrl of addresses) {
    try {
      const client = new sdk.AgentSpaces({ baseUrl, apiKey: process.env.AGENT_SPACES_API_KEY });
      await client.spaces.get(id);
      console.log(client.baseUrl);
    } catch (error) {
      console.log((error as sdk.AgentSpacesError).code);
    }
  }
}

void main(process.argv[2], ...process.argv.slice(3));
