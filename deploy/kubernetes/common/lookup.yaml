# The fleet's one lookup service. It holds every target's records, and tunes nothing.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: tiletune-lookup
spec:
  serviceName: tiletune-lookup
  replicas: 1
  selector:
    matchLabels: {app: tiletune-lookup}
  template:
    metadata:
      labels: {app: tiletune-lookup}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        seccompProfile: {type: RuntimeDefault}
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
            - --tune-devices=none
          ports:
            - {name: grpc, containerPort: 7455}
            - {name: metrics, containerPort: 7456}
          # The kubelet speaks no TLS in gRPC probes. The port opens once the records are loaded.
          readinessProbe:
            tcpSocket: {port: grpc}
          resources:
            requests: {cpu: 500m, memory: 256Mi}
            limits: {memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /var/lib/tiletune}
            - {name: access, mountPath: /access, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: access, secret: {secretName: tiletune-access}}
        - {name: tmp, emptyDir: {}}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 5Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: tiletune-lookup
spec:
  selector: {app: tiletune-lookup}
  ports:
    - {name: grpc, port: 7455}
    - {name: metrics, port: 7456}
