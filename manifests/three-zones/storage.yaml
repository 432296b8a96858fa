apiVersion: cubefs.adm/v1
kind: User
metadata:
  name: app
---
apiVersion: cubefs.adm/v1
kind: User
metadata:
  name: reports
spec:
  grants:
    shared: ReadOnly
---
apiVersion: cubefs.adm/v1
kind: Volume
metadata:
  name: shared
spec:
  owner: app
  capacity: 2TiB
  zones: [a, b, c]
---
apiVersion: cubefs.adm/v1
kind: Mount
metadata:
  name: shared
spec:
  volume: shared
  path: /mnt/shared
  deploy:
    - host: app1
