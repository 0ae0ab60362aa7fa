# What the NPU's manifests and the CPU's share.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - lookup.yaml
  - sweep.yaml
configMapGenerator:
  # How pods reach the lookup service.
  - name: tiletune-client
    literals:
      - TILETUNE_SERVER=tiletune-lookup.tiletune.svc:7455
      - TILETUNE_TLS_CA=/access/ca.crt
      - TILETUNE_TOKEN_FILE=/access/token
generatorOptions:
  disableNameSuffixHash: true
