# A model server that starts only once its node's daemon has measured all of its workload.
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
      nodeSelector: {tiletune/daemon: "true"}
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        - name: warmup
          image: tiletune:0.3.0
          # With a gap it exits 3, so the rollout halts and the old pods go on serving.
          command: [tiletune, warmup, /workload/workload.csv]
          env:
            - {name: TILETUNE_SERVER, value: "tiletune-node.tiletune.svc:7455"}
            - {name: TILETUNE_TLS_CA, value: /access/ca.crt}
            - {name: TILETUNE_TOKEN_FILE, value: /access/token}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: workload, mountPath: /workload, readOnly: true}
            - {name: access, mountPath: /access, readOnly: true}
      containers:
        - name: model
          image: your-model-server
          resources:
            limits: {huawei.com/Ascend910: 1}
      volumes:
        - {name: workload, configMap: {name: tiletune-workload}}
        - name: access
          secret:
            secretName: tiletune-access
            items: [{key: ca.crt, path: ca.crt}, {key: token, path: token}]
