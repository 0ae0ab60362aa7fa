# Needs the Secret tiletune-access first: see docs/operations.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: tiletune
resources:
  - namespace.yaml
  - lookup.yaml
  - node-daemon.yaml
  - sweep.yaml
configMapGenerator:
  - name: tiletune-workload
    files:
      - workload.csv
  # How pods reach the lookup service.
  - name: tiletune-client
    literals:
      - TILETUNE_SERVER=tiletune-lookup.tiletune.svc:7455
      - TILETUNE_TLS_CA=/access/ca.crt
      - TILETUNE_TOKEN_FILE=/access/token
generatorOptions:
  disableNameSuffixHash: true
images:
  - name: tiletune
    newTag: 0.3.0
