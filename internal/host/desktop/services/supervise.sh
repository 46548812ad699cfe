# shellcheck shell=bash
# Keeps a service's programs running in a space. The service's own script
# follows this one, and ends by calling supervise.

state=$HOME/.local/state/desktop
port=$DESKTOP_PORT
export -n DESKTOP_SCRIPT DESKTOP_PORT DESKTOP_SETTINGS DESKTOP_WINDOWS
# It is locked while the service runs, and holds a line once it has been ready.
lock=/dev/shm/.desktop-$port

listens() { : 2>/dev/null <>"/dev/tcp/127.0.0.1/$1"; }

await() { until listens "$1"; do sleep 0.1; done; }

# keep calls a function again whenever it ends. Each call has a process group of
# its own, so that what a dead program leaves cannot hold on to its port.
keep() {
	local job began failures=0
	set -m
	trap 'kill -TERM -- "-$job" 2>/dev/null; exit' TERM HUP
	while :; do
		began=$SECONDS
		"$1" </dev/null 9>&- &
		job=$!
		wait "$job" 2>/dev/null
		echo "desktop: $1 ended with code $?"
		kill -KILL -- "-$job" 2>/dev/null
		failures=$((SECONDS - began < 30 ? failures + 1 : 1))
		if ((failures >= 3)) && [[ ! -s $lock ]]; then
			kill "$$"
			return
		fi
		sleep "$((failures < 5 ? failures / 2 : 5)).2"
	done
}

# supervise keeps the functions that it is given, unless another process does.
# Either way it says when the port listens.
supervise() {
	local program started=
	mkdir -p "$state" && cd "$HOME" && exec 9>>"$lock" || exit
	trap 'trap "" TERM; kill 0' EXIT
	until listens "$port"; do
		if [[ ! $started ]] && flock -n 9; then
			started=yes
			: >"$lock"
			setup || exit
			for program; do keep "$program" & done
		fi
		# By then whoever asked has given up, and each new request would leave another waiter.
		[[ $started ]] || ((SECONDS < 200)) || exit
		sleep 0.1
	done
	echo ready >&9
	printf '\ndesktop: ready\n'
	wait
}
