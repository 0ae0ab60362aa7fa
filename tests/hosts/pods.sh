#!/usr/bin/env bash
# The story that deploy/test-pods.sh checks, inside its namespaces: tests/hosts/pods.sh FOLDER
# shellcheck source=deploy/common.sh
source "$(dirname "$0")/../../deploy/common.sh"
work=$1
# shellcheck source=tests/hosts/cluster.sh
source tests/hosts/cluster.sh

show_failure() {
  (($? != 0)) || return 0
  tail -n 8 "$work"/logs/*
  kubectl get pods,events
  kubectl logs --selector app --all-containers --prefix
}
trap show_failure EXIT

mkdir -p "$work"/{logs,state/volume}
chown 1000:1000 "$work/state/volume"
seal_off_machine
start_control_plane
start_node "$work"/{pause,tiletune}.tar

kubectl apply -f deploy/kubernetes/namespace.yaml
certificate tls DNS:tiletune-lookup.tiletune.svc,DNS:localhost
kubectl create secret generic tiletune-access --from-file "ca.crt=$work/tls.crt" --from-file "$work/tls.crt" \
  --from-file "$work/tls.key" --from-literal "token=$(openssl rand -hex 16)"
kubectl apply -k tests/hosts/pods

gate_says() {
  kubectl logs deployment/model --container gate | grep "$1"
}
sweeping() {
  kubectl get pods --selector app=tiletune-sweep --field-selector status.phase=Running --output name | grep .
}
ask() {
  kubectl exec tiletune-lookup-0 -- tiletune --server localhost:7455 \
    --tls-ca /access/ca.crt --token-file /access/token "$@"
}

await "the gate to ask" gate_says "6 of 6"
[[ -z $(kubectl get deployment model --output 'jsonpath={.status.readyReplicas}') ]] ||
  fail "the gate opened before the sweep"
echo "Before the sweep, the gate holds: $(gate_says "6 of 6" | tail -n 1)"

kubectl patch job tiletune-sweep --patch '{"spec": {"suspend": false}}'
await "a sweep's pod" sweeping
await "its worker" pgrep --full tiletune-worker
kubectl delete "$(sweeping)" --grace-period 1
kubectl wait job/tiletune-sweep --for condition=Complete --timeout 5m
[[ $(kubectl get job tiletune-sweep --output 'jsonpath={.status.failed}') == 1 ]] ||
  fail "the pod that was killed had already finished"
kubectl rollout status deployment/model --timeout 1m

kubectl delete pod tiletune-lookup-0
await "the lookup service to restart" ask list
ask list
(($(ask list --json | wc -l) == 6)) || fail "the lookup service lacks records"
kubectl get pods
echo "The sweep survived the loss of a pod, the gate is open, and the records outlived their service."
