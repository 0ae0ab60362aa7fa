# Each pod tunes one shard on an NPU of its own, and imports the results into the lookup service.
apiVersion: batch/v1
kind: Job
metadata:
  name: tiletune-sweep
spec:
  completionMode: Indexed
  completions: 3 # As SHARDS, below.
  parallelism: 3
  backoffLimit: 12
  template:
    spec:
      # A restarted container finds its database again, and tunes only the rest.
      restartPolicy: OnFailure
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: sweep
          image: tiletune
          workingDir: /work
          command: [sh, -ec]
          args:
            - |
              tiletune --db shard.db warmup workload/workload.csv \
                --shard "$JOB_COMPLETION_INDEX/$SHARDS" --out shard.jsonl
              tiletune import shard.jsonl
          env:
            - {name: SHARDS, value: "3"}
            - {name: TILETUNE_KERNEL_CACHE, value: /work/kernels}
          envFrom:
            - configMapRef: {name: tiletune-client}
          resources:
            # A whole NPU, so that no model runs on the one that is timed.
            limits: {huawei.com/Ascend910: 1, memory: 16Gi}
            requests: {cpu: 2}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: work, mountPath: /work}
            - {name: workload, mountPath: /work/workload, readOnly: true}
            - {name: ascend, mountPath: /usr/local/Ascend, readOnly: true}
            - {name: access, mountPath: /access, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: work, emptyDir: {}}
        - {name: workload, configMap: {name: tiletune-workload}}
        - {name: ascend, hostPath: {path: /usr/local/Ascend, type: Directory}}
        - name: access
          secret:
            secretName: tiletune-access
            items: [{key: ca.crt, path: ca.crt}, {key: token, path: token}]
        - {name: tmp, emptyDir: {}}
