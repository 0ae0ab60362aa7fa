# A model server that starts only once the lookup service has all of its workload, as measured
# on the pod's own kind of device. It runs under `tiletune run`, which gives it the stored configs
# and a writable bank. Never point TUNE_BANK_PATH at a mount: see docs/ascend-banks.md.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: model
  namespace: tiletune
spec:
  progressDeadlineSeconds: 3600
  selector:
    matchLabels: {app: model}
  template:
    metadata:
      labels: {app: model}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        - name: gate
          image: tiletune:0.3.0
          # While the gate waits, the rollout halts and the old pods go on serving.
          command: [sh, -ec]
          args:
            - |
              # The first row of the table is the pod's device, with its target and kernel version.
              set -- $(tiletune --db /tmp/none.db devices | sed -n 2p)
              # On an NPU the workload names stock operators, whose version is the toolkit's alone.
              case $2 in Ascend*) version=${4#*-} ;; *) version=$4 ;; esac
              until tiletune lookup -f /workload/workload.csv --require-measured \
                --target "$2" --kernel-version "$version" >/dev/null; do sleep 5; done
              # Only the gate has the token, and the model needs no service once it has this file.
              tiletune --token-file /access/token export /tuned/model.jsonl
          env:
            - {name: TILETUNE_SERVER, value: "tiletune-lookup.tiletune.svc:7455"}
            - {name: TILETUNE_TLS_CA, value: /access/ca.crt}
          resources:
            # The model gets the same NPU, once the gate has ended.
            limits: {huawei.com/Ascend910: 1}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: workload, mountPath: /workload, readOnly: true}
            - {name: ascend, mountPath: /usr/local/Ascend, readOnly: true}
            - {name: access, mountPath: /access, readOnly: true}
            - {name: tuned, mountPath: /tuned}
            - {name: tmp, mountPath: /tmp}
      containers:
        - name: model
          image: your-model-server # With the tiletune wheel.
          command: [tiletune, run, --bundle, /tuned/model.jsonl, --]
          args: [python, serve.py]
          resources:
            limits: {huawei.com/Ascend910: 1}
          volumeMounts:
            - {name: tuned, mountPath: /tuned, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: workload, configMap: {name: tiletune-workload}}
        - {name: ascend, hostPath: {path: /usr/local/Ascend, type: Directory}}
        - name: access
          secret:
            secretName: tiletune-access
            items: [{key: ca.crt, path: ca.crt}, {key: token, path: token}]
        - {name: tuned, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
