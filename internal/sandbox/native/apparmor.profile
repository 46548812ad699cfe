# Lets spaces use user namespaces where AppArmor restricts them, as on Ubuntu
# 24.04. It confines nothing itself. `spaces doctor` prints the command that
# installs it with the right path.

abi <abi/4.0>,
include <tunables/global>

profile agent-spaces "/usr/local/bin/spaces" flags=(unconfined) {
  userns,
}
