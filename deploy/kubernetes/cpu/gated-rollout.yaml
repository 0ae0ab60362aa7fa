apiVersion: apps/v1
kind: Deployment
metadata:
  name: model
  namespace: tiletune
spec:
  template:
    spec:
      initContainers:
        - name: gate
          resources:
            # A CPU's target names its cores, so this limit must be the one in sweep.yaml.
            limits: {huawei.com/Ascend910: null, cpu: 1}
            requests: {cpu: 100m}
          volumeMounts:
            - {mountPath: /usr/local/Ascend, $patch: delete}
      containers:
        # Your model's server goes here.
        - name: model
          image: tiletune
          args: [sleep, infinity]
          resources:
            limits: {huawei.com/Ascend910: null, cpu: 1}
            requests: {cpu: 100m}
      volumes:
        - {name: ascend, $patch: delete}
