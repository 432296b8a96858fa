# Three zones. The data outlives any one of them: each has a master, a gateway and one replica of every partition.
apiVersion: cubefs.adm/v1
kind: Cluster
metadata:
  name: prod
spec:
  image: cubefs/cfs-server:v3.5.3
  rollout:
    soak: 1m
    # After each restart, an object must make its round trip through every gateway.
    smoke: shared
