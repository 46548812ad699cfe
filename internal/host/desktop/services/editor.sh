# shellcheck shell=bash disable=SC2154,SC2329,SC2317 # supervise.sh sets the variables and calls the functions
# VS Code. Its preview's token is its credential.

setup() {
	mkdir -p "$state/editor/User" && echo "auth: none" >"$state/editor/config.yaml" || return
	# From here on the settings are the user's.
	[[ -e $state/editor/User/settings.json ]] || printf %s "$DESKTOP_SETTINGS" >"$state/editor/User/settings.json"
}

editor() {
	local launcher=(code-server) prefix
	# conda's launcher works only in its activated environment.
	prefix=$(readlink -f "$(command -v code-server)")
	prefix=${prefix%/bin/*}
	if [[ -x $prefix/bin/node && -d $prefix/share/code-server/out ]]; then
		launcher=("$prefix/bin/node" "$prefix/share/code-server/out/node/entry.js")
	fi
	# These would override --bind-addr.
	unset PORT CODE_SERVER_HOST
	# Its proxy would put other programs' pages on the editor's origin.
	exec "${launcher[@]}" --bind-addr "127.0.0.1:$port" --config "$state/editor/config.yaml" \
		--user-data-dir "$state/editor" --extensions-dir "$state/editor/extensions" \
		--disable-proxy --disable-telemetry --disable-update-check --disable-workspace-trust --disable-getting-started-override \
		/workspace
}

supervise editor
