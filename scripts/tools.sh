# shellcheck shell=bash
# Installs the tests' tools into .cache/. Source it at the top of the repository.

readonly gotestsum_version=v1.13.0
readonly gotestsum=$PWD/.cache/gotestsum-$gotestsum_version/gotestsum

provide_gotestsum() {
	[[ -x $gotestsum ]] || GOBIN=${gotestsum%/*} go install "gotest.tools/gotestsum@$gotestsum_version"
}

# provide_tools installs what scripts/tools lists, and exports SPACES_TEST_TOOLS, which
# holds node_modules/ and venv/, unless this machine lacks npm or python3.
provide_tools() {
	local dir=$PWD/.cache/tools
	command -v npm >/dev/null && command -v python3 >/dev/null || return 0
	if ! cat scripts/tools/* | cmp -s - "$dir/installed"; then
		echo "Installing the tools for TypeScript and Python into .cache/"
		mkdir -p "$dir"
		cp scripts/tools/package.json "$dir"
		npm install --prefix "$dir" --ignore-scripts --no-audit --no-fund --loglevel error &&
			python3 -m venv "$dir/venv" &&
			"$dir/venv/bin/pip" install --quiet --disable-pip-version-check -r scripts/tools/requirements.txt || return
		cat scripts/tools/* >"$dir/installed"
	fi
	export SPACES_TEST_TOOLS=$dir
}

# provide_clients installs the TLS clients that Debian 12 lacks or has too old, for the tests of secrets.
# It exports SPACES_TEST_CLIENTS, unless this machine lacks micromamba.
provide_clients() {
	local dir=$PWD/.cache/clients-1
	command -v micromamba >/dev/null || return 0
	if [[ ! -e $dir/installed ]]; then
		echo "Installing Python 3.14, Deno and Ruby into .cache/"
		rm -rf "$dir"
		micromamba create -y -q -p "$dir" -c conda-forge \
			python=3.14 grpcio=1.80 httpx=0.28 requests=2 websockets=16 deno=2.8 ruby=3.4 || return
		touch "$dir/installed"
	fi
	export SPACES_TEST_CLIENTS=$dir
}

# provide_node installs a Node that can strip types, for the tests of TypeScript cells.
# It exports SPACES_TEST_NODE, unless this machine lacks micromamba.
provide_node() {
	local dir=$PWD/.cache/node-22
	command -v micromamba >/dev/null || return 0
	if [[ ! -e $dir/installed ]]; then
		echo "Installing Node 22 into .cache/"
		rm -rf "$dir"
		micromamba create -y -q -p "$dir" -c conda-forge 'nodejs>=22.13,<23' || return
		touch "$dir/installed"
	fi
	export SPACES_TEST_NODE=$dir
}
