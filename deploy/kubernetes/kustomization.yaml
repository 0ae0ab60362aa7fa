# Needs the Secret tiletune-access first: see docs/operations.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: tiletune
resources:
  - namespace.yaml
  - common
  - node-daemon.yaml
configMapGenerator:
  - name: tiletune-workload
    files:
      - workload.csv
generatorOptions:
  disableNameSuffixHash: true
images:
  - name: tiletune
    newTag: 0.3.0
