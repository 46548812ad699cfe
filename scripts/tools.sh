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
