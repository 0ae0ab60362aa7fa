apiVersion: v1
kind: PersistentVolume
metadata:
  name: records
spec:
  accessModes: [ReadWriteOnce]
  capacity: {storage: 5Gi}
  hostPath: {path: /var/lib/volume}
