# shellcheck shell=bash disable=SC2154,SC2329,SC2317 # supervise.sh sets the variables and calls the functions
# Chromium, on a display where the image has one.

setup() {
	local profile=$state/browser/Default
	mkdir -p "$profile" && printf %s "$DESKTOP_WINDOWS" >"$state/openbox.xml" || return
	# These remove the button that minimises it, and what typing would fetch: a dictionary, suggestions.
	[[ -e $profile/Preferences ]] || printf %s "$DESKTOP_SETTINGS" >"$profile/Preferences"
}

display() {
	# With -displayfd it takes no lock file, which would outlive a pause.
	exec Xtigervnc :1 -displayfd 3 -geometry 1280x800 -depth 24 -desktop Desktop -nolisten tcp \
		-rfbport 61901 -interface 127.0.0.1 -SecurityTypes None -UseBlacklist=0 -AlwaysShared -AcceptSetDesktopSize=0 \
		-FrameRate 30 -extension GLX -Log '*:stderr:0' 3>/dev/null
}

windows() {
	await 61901
	exec openbox --sm-disable --config-file "$state/openbox.xml"
}

# Chromium reads no variable for its roots, so the authority of a space with secrets goes into its preferences.
# Of two equal keys the last counts. That also takes out an authority that came with a snapshot.
trust_authority() {
	local file=$state/browser/Default/Preferences settings authority=
	settings=$(<"$file")
	if [[ -r $AGENT_SPACES_CA_FILE ]]; then
		authority=$(<"$AGENT_SPACES_CA_FILE")
		authority=${authority#*CERTIFICATE-----} authority=${authority%%-----END*}
		authority=\"${authority//$'\n'/}\"
	fi
	if [[ $authority || $settings == *'"ca_certificates":["'* ]]; then
		printf '%s,"certificates":{"ca_certificates":[%s]}}' "${settings%\}*}" "$authority" >"$file"
	fi
}

browser() {
	local quiet=Translate,OptimizationHints,MediaRouter,AutofillServerCommunication,NetworkTimeServiceQuerying
	local lean=PreloadTopChromeWebUI,WebUIOmniboxPopup,WebUIOmniboxAimPopup,SpareRendererForSitePerProcess
	local flags=(
		--remote-debugging-port="$port" --user-data-dir="$state/browser" --window-size="1280,800"
		# Chromium's own sandbox needs new namespaces, which a space refuses. --test-type hides the bar that says so.
		--no-sandbox --test-type
		--disable-gpu --disable-breakpad --disk-cache-size=67108864 --password-store=basic --log-level=3
		--no-first-run --no-default-browser-check --hide-crash-restore-bubble --disable-search-engine-choice-screen
		# An agent works in tabs that nobody looks at.
		--disable-background-timer-throttling --disable-backgrounding-occluded-windows --disable-renderer-backgrounding
		# Only pages may use the network: all else would fill the audit log, and raise questions in a chat.
		--disable-background-networking --disable-component-update --disable-sync --disable-domain-reliability --no-pings
		--disable-default-apps --disable-component-extensions-with-background-pages --disable-field-trial-config
		# Some updates have no switch, but Chromium never connects to port 9.
		--component-updater=url-source=http://localhost:9/
		--disable-features="$quiet,$lean"
	)
	if [[ $DISPLAY ]]; then
		await 61901
	else
		flags+=(--headless)
	fi
	# A pause, a fork or a crash leaves this, and the process that it names may now be another.
	unlink "$state/browser/SingletonLock" 2>/dev/null
	trust_authority
	if command -v chromium >/dev/null; then
		exec chromium "${flags[@]}" about:blank
	fi
	exec chromium-browser "${flags[@]}" about:blank
}

if command -v Xtigervnc >/dev/null && command -v openbox >/dev/null; then
	export DISPLAY=:1
	supervise display windows browser
else
	unset DISPLAY
	supervise browser
fi
