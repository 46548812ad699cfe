# shellcheck shell=bash disable=SC2154,SC2329,SC2317 # supervise.sh sets the variables and calls the functions
# noVNC's page, and its way to the display.

setup() {
	mkdir -p "$state/viewer" && ln -sf /usr/share/novnc/{app,core,vendor} "$state/viewer" &&
		printf '%s<script type="module">%s</script>' "$(</usr/share/novnc/vnc.html)" "$DESKTOP_SETTINGS" >"$state/viewer/index.html"
}

viewer() {
	# A preview gives its own page this origin. Any other is some site's, perhaps one open in the space's browser.
	exec websockify --web "$state/viewer" --heartbeat 30 \
		--auth-plugin websockify.auth_plugins.ExpectOrigin --auth-source "http://localhost:$port" \
		"127.0.0.1:$port" 127.0.0.1:61901
}

supervise viewer
