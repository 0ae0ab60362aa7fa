# shellcheck shell=bash
# A Kubernetes cluster of one node, with the real control plane, kubelet and containerd. The caller
# has given this process network, mount, process, host name and cgroup namespaces of its own.
# It has also set `work` to an empty folder.
# shellcheck disable=SC2154

node_address=10.244.0.1
services=10.96.0.0/24

# await WHAT COMMAND... repeats a command until it succeeds, for at most five minutes.
await() {
  local deadline=$((SECONDS + 300))
  until "${@:2}" &>/dev/null; do
    ((SECONDS < deadline)) || fail "gave up waiting for $1"
    sleep 1
  done
}

# Hides what the kubelet and containerd would change on the machine.
seal_off_machine() {
  local folder options setting
  for folder in /run /var/lib /var/log /usr/libexec; do mount -t tmpfs none "$folder"; done
  mount --bind "$work/state" /var/lib
  # Only the settings under net belong to a namespace.
  for folder in /proc/sys/{fs,kernel,vm} /sys/module; do
    mount --bind -o ro "$folder" "$folder"
  done
  # The kubelet insists on these settings, so it is shown plain files that have them.
  for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
    kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
    echo "${setting#*=}" >"$work/${setting//\//.}"
    mount --bind "$work/${setting//\//.}" "/proc/sys/${setting%=*}"
  done
  # Mounted anew, each hierarchy starts at this process's own cgroup.
  findmnt --raw --noheadings --types cgroup,cgroup2 --output TARGET,FSTYPE,FS-OPTIONS >"$work/cgroups"
  while read -r folder type options; do
    umount "$folder"
    mount -t "$type" -o "$options" none "$folder"
  done <"$work/cgroups"
  mount --make-rshared /
  hostname node
  ip link set lo up
  ip link add pods type bridge
  ip address add "$node_address/24" dev pods
  ip link set pods up
  ip route add default dev pods
}

# certificate NAME ADDRESSES writes NAME.crt and NAME.key, signed by itself.
certificate() {
  openssl req -x509 -newkey rsa:2048 -nodes -days 1 -subj "/CN=$1" -addext "subjectAltName=$2" \
    -keyout "$work/$1.key" -out "$work/$1.crt" 2>/dev/null
}

# The services end with the process namespace.
serve() {
  "$@" &>"$work/logs/$1.log" &
}

start_control_plane() {
  local token
  token=$(openssl rand -hex 16)
  certificate api "IP:$node_address"
  echo "$token,admin,admin,system:masters" >"$work/tokens.csv"
  export KUBECONFIG=$work/kubeconfig KUBECACHEDIR=$work/cache
  {
    kubectl config set-cluster test --server "https://$node_address:6443" --certificate-authority "$work/api.crt"
    kubectl config set-credentials admin --token "$token"
    kubectl config set-context test --cluster test --user admin --namespace tiletune
    kubectl config use-context test
  } >/dev/null
  serve etcd --data-dir "$work/etcd"
  # conda-forge's etcd is too old for the API server's cache.
  serve kube-apiserver --watch-cache=false --etcd-servers http://127.0.0.1:2379 --advertise-address "$node_address" \
    --tls-cert-file "$work/api.crt" --tls-private-key-file "$work/api.key" --token-auth-file "$work/tokens.csv" \
    --service-account-issuer https://test --service-account-key-file "$work/api.crt" \
    --service-account-signing-key-file "$work/api.key" --service-cluster-ip-range "$services" \
    --kubelet-preferred-address-types InternalIP
  await "the API server" kubectl get --raw /readyz
  serve kube-controller-manager --kubeconfig "$KUBECONFIG" --leader-elect=false
  serve kube-scheduler --kubeconfig "$KUBECONFIG" --leader-elect=false
}

# start_node ARCHIVE..., with the images of the pods and of their sandbox, "pause".
start_node() {
  local archive socket=/run/containerd/containerd.sock
  mkdir "$work/cni"
  cat >"$work/cni/pods.conflist" <<END
{"cniVersion": "0.4.0", "name": "pods", "plugins": [{"type": "bridge", "bridge": "pods", "isDefaultGateway": true,
  "ipam": {"type": "host-local", "subnet": "${node_address%.1}.0/24"}}]}
END
  cat >"$work/containerd.toml" <<END
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "docker.io/library/pause:latest"
  restrict_oom_score_adj = true
  disable_apparmor = true
  cni = {bin_dir = "$PWD/.tools/node/usr/lib/cni", conf_dir = "$work/cni"}
END
  cat >"$work/kubelet.yaml" <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
containerRuntimeEndpoint: unix://$socket
clusterDNS: [$node_address]
clusterDomain: cluster.local
resolvConf: ""
failSwapOn: false
evictionHard: {memory.available: 100Mi}
imageGCHighThresholdPercent: 100
oomScoreAdj: 0
END
  cat >"$work/Corefile" <<END
cluster.local {
  bind $node_address
  kubernetes cluster.local {
    kubeconfig $KUBECONFIG test
  }
}
END
  serve containerd --config "$work/containerd.toml"
  await containerd ctr version
  for archive; do ctr --namespace k8s.io images import "$archive" >/dev/null; done
  serve kubelet --config "$work/kubelet.yaml" --kubeconfig "$KUBECONFIG" --node-ip "$node_address"
  serve kube-proxy --kubeconfig "$KUBECONFIG" --conntrack-max-per-core 0 --oom-score-adj 0
  serve coredns -conf "$work/Corefile"
  await "the node" kubectl wait node/node --for condition=Ready
}
