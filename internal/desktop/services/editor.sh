# shellcheck shell=bash disable=SC2154,SC2329,SC2317 # supervise.sh sets the variables and calls the functions
# VS Code. Its preview's token is its credential.

setup() {
	mkdir -p "$state/editor/User" && echo "auth: none" >"$state/editor/config.yaml" || return
	# From here on the settings are the user's.
	[[ -e $state/editor/User/settings.json ]] || printf %s "$settings" >"$state/editor/User/settings.json"
}

editor() {
	# The first two would override --bind-addr.
	unset PORT CODE_SERVER_HOST
	# Its proxy would put other programs' pages on the editor's origin.
	exec code-server --config "$state/editor/config.yaml" --user-data-dir "$state/editor" --bind-addr "127.0.0.1:$port" \
		--disable-proxy --disable-telemetry --disable-update-check --disable-workspace-trust --disable-getting-started-override \
		/workspace
}

supervise editor
