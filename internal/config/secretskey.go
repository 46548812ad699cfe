package config

import "os"

// SecretsKeyVariable holds the key that stored secrets are encrypted under. It has no flag
// and no config key, since those show in process lists and end up in repositories.
const SecretsKeyVariable = "AGENT_SPACES_SECRETS_KEY" //nolint:gosec // only a name

// takeSecretsKey removes the key from the environment, so that no child process inherits it.
func takeSecretsKey() (string, error) {
	key := fromVariable(SecretsKeyVariable).text
	return key, os.Unsetenv(SecretsKeyVariable)
}
