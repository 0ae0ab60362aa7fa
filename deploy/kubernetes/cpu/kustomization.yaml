# The lookup service, the sweep and the gated rollout, on nodes without NPUs. Needs the namespace and
# the Secret tiletune-access first: see docs/operations.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: tiletune
resources:
  - ../common
  - ../examples
patches:
  - path: sweep.yaml
  - path: gated-rollout.yaml
configMapGenerator:
  - name: tiletune-workload
    files:
      - workload.csv
generatorOptions:
  disableNameSuffixHash: true
images:
  - name: tiletune
    newTag: 0.3.0
