# A daemon with one NPU of its own, on each node that is labelled for it.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: tiletune-node
spec:
  selector:
    matchLabels: {app: tiletune-node}
  template:
    metadata:
      labels: {app: tiletune-node}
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
        # The kubelet makes the folder for root, and applies no fsGroup to it.
        - name: own-data
          image: tiletune
          command: [chown, "1000:1000", /var/lib/tiletune]
          securityContext:
            runAsNonRoot: false
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL], add: [CHOWN]}
          volumeMounts:
            - {name: data, mountPath: /var/lib/tiletune}
      containers:
        - name: tiletuned
          image: tiletune
          command: [tiletuned]
          args:
            - --db=/var/lib/tiletune/tilings.db
            - --listen=0.0.0.0:7455
            - --tls-cert=/access/tls.crt
            - --tls-key=/access/tls.key
            - --token-file=/access/token
            - --metrics-listen=0.0.0.0:7456
            - --public-metrics
            - --log-format=json
            - --kernel-cache=/var/lib/tiletune/kernels
          ports:
            - {name: grpc, containerPort: 7455}
            - {name: metrics, containerPort: 7456}
          # The kubelet speaks no TLS in gRPC probes. The port opens once the records are loaded.
          readinessProbe:
            tcpSocket: {port: grpc}
          resources:
            # A whole NPU, so that no model runs on the one that is timed.
            limits: {huawei.com/Ascend910: 1, memory: 16Gi}
            requests: {cpu: 2}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /var/lib/tiletune}
            - {name: ascend, mountPath: /usr/local/Ascend, readOnly: true}
            - {name: access, mountPath: /access, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: data, hostPath: {path: /var/lib/tiletune, type: DirectoryOrCreate}}
        - {name: ascend, hostPath: {path: /usr/local/Ascend, type: Directory}}
        - {name: access, secret: {secretName: tiletune-access}}
        - {name: tmp, emptyDir: {}}
---
# Reaches the daemon of the caller's own node.
apiVersion: v1
kind: Service
metadata:
  name: tiletune-node
spec:
  selector: {app: tiletune-node}
  internalTrafficPolicy: Local
  ports:
    - {name: grpc, port: 7455}
