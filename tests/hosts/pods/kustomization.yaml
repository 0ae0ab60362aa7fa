# The CPU overlay as users have it, with a disk for the lookup service, and a sweep that waits.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../../deploy/kubernetes/cpu
  - volume.yaml
patches:
  - target: {kind: Job}
    patch: '[{"op": "add", "path": "/spec/suspend", "value": true}]'
