# shellcheck shell=bash
# Gives the tests and benchmarks a Docker engine of their own, and a root
# filesystem to make images from. Source it at the top of the repository.
#
# provide_docker exports SPACES_TEST_DOCKER_HOST and SPACES_TEST_ROOTFS, unless
# they are set or this machine lacks the means. stop_docker undoes it.

engine_dir='' engine_pid=''

# as_root_with PROGRAM... tells whether this is root, with all of them on PATH.
as_root_with() {
	local program
	[[ $EUID == 0 ]] || return 1
	for program; do
		command -v "$program" >/dev/null || return 1
	done
}

provide_rootfs() {
	local archive=$PWD/.cache/bookworm-minbase-python3.tar
	if [[ ! -s $archive ]]; then
		as_root_with mmdebstrap || return 0
		echo "Making a Debian root filesystem in .cache/"
		mkdir -p .cache
		mmdebstrap --quiet --variant=minbase --include=python3 --aptopt='Acquire::Retries "3"' bookworm "$archive.$$.tar"
		mv "$archive.$$.tar" "$archive"
	fi
	export SPACES_TEST_ROOTFS=$archive
}

start_engine() {
	as_root_with dockerd docker runsc setsid || return 0
	if [[ -e /sys/class/net/docker0 ]]; then
		echo "Starting no private Docker engine: it would delete docker0, the bridge of this machine's own."
		echo "Set SPACES_TEST_DOCKER_HOST to an engine that the tests may use."
		return 0
	fi
	# The path is short, since that of a socket is limited.
	engine_dir=$(mktemp -d /tmp/spaces-docker.XXXXXX)
	local host=unix://$engine_dir/docker.sock namespace=spaces-${engine_dir##*.}
	printf '{"runtimes": {"runsc": {"path": "%s", "runtimeArgs": ["--network=none"]}}}\n' "$(command -v runsc)" >"$engine_dir/daemon.json"
	setsid dockerd --config-file "$engine_dir/daemon.json" --host "$host" --pidfile "$engine_dir/pid" \
		--data-root "$engine_dir/data" --exec-root "$engine_dir/exec" \
		--containerd-namespace "$namespace" --containerd-plugins-namespace "$namespace-plugins" \
		--iptables=false --ip6tables=false --ip-forward=false --ip-masq=false --bridge=none </dev/null >"$engine_dir/log" 2>&1 &
	engine_pid=$!
	local deadline=$((SECONDS + 60))
	until docker --host "$host" version >/dev/null 2>&1; do
		if ((SECONDS > deadline)) || ! kill -0 "$engine_pid" 2>/dev/null; then
			tail -n 20 "$engine_dir/log" >&2
			echo "The private Docker engine did not start." >&2
			return 1
		fi
		sleep 0.2
	done
	export SPACES_TEST_DOCKER_HOST=$host
}

provide_docker() {
	[[ -n ${SPACES_TEST_ROOTFS-} ]] || provide_rootfs
	[[ -n ${SPACES_TEST_DOCKER_HOST-} ]] || start_engine
}

stop_docker() {
	[[ -n $engine_pid ]] || return 0
	local docker=(docker --host "unix://$engine_dir/docker.sock")
	"${docker[@]}" ps -aq 2>/dev/null | xargs -r "${docker[@]}" rm -fv >/dev/null || true
	kill "$engine_pid" 2>/dev/null || true
	wait "$engine_pid" || true
	# The engine leaves mounts behind, such as that of the host's network namespace.
	awk -v under="$engine_dir/" 'index($2, under) == 1 { print $2 }' /proc/self/mounts | sort -r | xargs -r -n 1 umount || true
	rm -rf --one-file-system "$engine_dir"
	engine_pid=''
}
