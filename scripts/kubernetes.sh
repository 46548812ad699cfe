# shellcheck shell=bash
# Gives the tests and benchmarks a Kubernetes cluster of their own. Source it at
# the top of the repository, after docker.sh, whose root filesystems become its images.
#
# provide_kubernetes exports SPACES_TEST_KUBECONFIG, SPACES_TEST_CLUSTER,
# SPACES_TEST_CLUSTER_IMAGE, SPACES_TEST_CLUSTER_JUPYTER_IMAGE and
# SPACES_TEST_GUEST_IMAGE, unless the first is set or this machine lacks the
# means. stop_kubernetes undoes it.

readonly kubernetes_version=1.34
readonly kubernetes_tools=$PWD/.cache/kubernetes-$kubernetes_version
cluster_dir=''

install_kubernetes() {
	[[ ! -x $kubernetes_tools/bin/kubelet || ! -x $kubernetes_tools/bin/etcd ]] || return 0
	command -v micromamba >/dev/null || return 0
	echo "Installing Kubernetes $kubernetes_version and etcd into .cache/"
	rm -rf "$kubernetes_tools"
	micromamba create -q -y -p "$kubernetes_tools" -c conda-forge kubernetes-{server,node,client}="$kubernetes_version" etcd
}

# load_image VARIABLE ARCHIVE NAME
load_image() {
	[[ -n $2 ]] || return 0
	test/local-cluster load "$cluster_dir" "$2" "$3" && export "$1=$3"
}

start_cluster() {
	cluster_dir=$(mktemp -d /tmp/spaces-cluster.XXXXXX)
	SPACES_TEST_KUBECONFIG=$(test/local-cluster up "$cluster_dir") || return
	export SPACES_TEST_KUBECONFIG SPACES_TEST_CLUSTER=$cluster_dir KUBECACHEDIR=$cluster_dir/cache
	make -s guest-image BIN="$cluster_dir" &&
		load_image SPACES_TEST_GUEST_IMAGE "$cluster_dir/guest-image.tar" agent-spaces-guest:dev &&
		load_image SPACES_TEST_CLUSTER_IMAGE "$SPACES_TEST_ROOTFS" agent-spaces/test-python:1 &&
		load_image SPACES_TEST_CLUSTER_JUPYTER_IMAGE "${SPACES_TEST_JUPYTER_ROOTFS-}" agent-spaces/test-jupyter:1
}

provide_kubernetes() {
	PATH=$PATH:$kubernetes_tools/bin:/usr/sbin:/sbin
	[[ -z ${SPACES_TEST_KUBECONFIG-} && -n ${SPACES_TEST_ROOTFS-} && -d /sys/fs/cgroup/memory ]] || return 0
	# With all of these there, local-cluster installs nothing.
	as_root_with containerd runc ip iptables openssl jq /usr/lib/cni/bridge && dpkg -s busybox-static &>/dev/null || return 0
	install_kubernetes || return
	as_root_with etcd kube-{apiserver,controller-manager,scheduler} kubelet kubectl || return 0
	start_cluster && return
	tail -n 5 "$cluster_dir"/log/*.log >&2
	echo "The private Kubernetes cluster did not start." >&2
	return 1
}

stop_kubernetes() {
	[[ -n $cluster_dir ]] || return 0
	test/local-cluster down "$cluster_dir" && rm -rf --one-file-system "$cluster_dir"
	unset SPACES_TEST_KUBECONFIG SPACES_TEST_CLUSTER
	cluster_dir=''
}
