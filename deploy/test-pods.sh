#!/usr/bin/env bash
# Builds the image, and runs the CPU overlay of the Kubernetes manifests on a cluster of one node. It
# takes root and Debian, but no image registry, and the cluster lives in namespaces of its own.
# shellcheck source=deploy/common.sh
source "$(dirname "$0")/common.sh"

((EUID == 0)) || fail "a kubelet needs root"
apt_install iproute2 iptables mmdebstrap openssl podman procps || fail "the image is built with Debian's podman"
unpack_debs node conntrack containerd containernetworking-plugins runc
conda_create cluster tests/hosts/cluster-tools.txt
deploy/wheel.sh --arch "$(uname -m)" | tail -n 1
export PATH=$PWD/.tools/cluster/bin:$PWD/.tools/node/usr/bin:$PWD/.tools/node/usr/sbin:$PATH

work=$(mktemp -d)
groups=()
clean_up() {
  ((${#groups[@]} == 0)) || find "${groups[@]}" -depth -type d -delete
  rm -rf --one-file-system "$work"
}
trap clean_up EXIT

# The mount namespace takes podman's mounts away with it.
podman() {
  unshare --mount podman --root "$work/images" --runroot "$work/run" --tmpdir "$work/podman" \
    --runtime "$(command -v runc)" --cgroup-manager cgroupfs --events-backend none "$@"
}
# Podman's default limits may be above the host's own, and it lowers its own on processes to pid_max.
limits=(--network host --ulimit "nofile=$(ulimit -Sn)" --ulimit nproc=4096)
# The build gets the host's certificates, so that it trusts what the host trusts.
build_image() {
  podman build --quiet --pull-never "${limits[@]}" --volume /etc/ssl/certs:/etc/ssl/certs:ro \
    --env PIP_CERT=/etc/ssl/certs/ca-certificates.crt --file deploy/Containerfile "$@" .
}
# base NAME PACKAGES [OPTION...] makes a Debian image.
base() {
  [[ -f .tools/$1.tar ]] || {
    mmdebstrap --quiet --variant minbase "--include=$2" bookworm ".tools/$1.new.tar"
    mv ".tools/$1.new.tar" ".tools/$1.tar"
  }
  podman import --quiet --change 'ENV PATH=/usr/local/bin:/usr/sbin:/usr/bin' "${@:3}" ".tools/$1.tar" "$1"
}

# A base with its own NumPy and Protobuf, as the vendor's have, only gains packages.
base vendor python3-numpy,python3-pip,python3-protobuf
build_image --build-arg BASE=localhost/vendor --target layer --tag layered
packages() {
  podman run --rm "${limits[@]}" "$1" pip list --format freeze | sort
}
lost=$(comm -23 <(packages vendor) <(packages layered))
[[ -z $lost ]] || fail "the layer replaced $lost"
podman run --rm "${limits[@]}" layered tiletune --db /tmp/t.db tune softmax --shape 8,1000

base debian ca-certificates --change 'CMD ["sleep", "infinity"]'
build_image --build-arg BASE=localhost/debian --tag docker.io/library/tiletune:0.3.0
podman tag debian docker.io/library/pause
podman save --quiet --output "$work/pause.tar" docker.io/library/pause
podman save --quiet --output "$work/tiletune.tar" docker.io/library/tiletune:0.3.0

# The cluster's cgroups lie within this script's own, so the limits of those still hold.
while IFS=: read -r _ controllers path; do
  mounted=$(findmnt --raw --noheadings --output TARGET --types "cgroup$([[ -n $controllers ]] || echo 2)" \
    ${controllers:+--options "$controllers"}) || continue
  group=$mounted${path%/}/tiletune-$$
  mkdir "$group"
  groups+=("$group")
  [[ $controllers != cpuset ]] || for file in cpuset.{cpus,mems}; do cat "$group/../$file" >"$group/$file"; done
done </proc/self/cgroup
(
  for group in "${groups[@]}"; do echo "$BASHPID" >"$group/cgroup.procs"; done
  exec unshare --net --mount --pid --uts --ipc --cgroup --fork --kill-child --mount-proc tests/hosts/pods.sh "$work"
)
