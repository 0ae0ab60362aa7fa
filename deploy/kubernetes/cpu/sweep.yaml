apiVersion: batch/v1
kind: Job
metadata:
  name: tiletune-sweep
spec:
  template:
    metadata:
      labels: {app: tiletune-sweep}
    spec:
      # Shards on one node would wait for each other's caches and memory, and spoil their times.
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - labelSelector: {matchLabels: {app: tiletune-sweep}}
              topologyKey: kubernetes.io/hostname
      containers:
        - name: sweep
          resources:
            # A CPU's target names its cores, so this limit must be the one in gated-rollout.yaml.
            limits: {huawei.com/Ascend910: null, cpu: 1}
            requests: {cpu: 1, memory: 512Mi}
          volumeMounts:
            - {mountPath: /usr/local/Ascend, $patch: delete}
      volumes:
        - {name: ascend, $patch: delete}
