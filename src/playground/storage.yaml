apiVersion: cubefs.adm/v1
kind: User
metadata:
  name: me # `adm credentials me` shows its keys.
---
apiVersion: cubefs.adm/v1
kind: Volume
metadata:
  name: hello
spec:
  owner: me
  capacity: 10GiB
