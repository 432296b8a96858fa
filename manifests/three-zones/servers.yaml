apiVersion: cubefs.adm/v1
kind: Master
metadata:
  name: main
spec:
  deploy:
    - selector: {labels: {control: "yes"}}
---
apiVersion: cubefs.adm/v1
kind: MetaNode
metadata:
  name: main
spec:
  config:
    totalMem: 16GiB
  deploy:
    - selector: {labels: {storage: "yes"}}
---
apiVersion: cubefs.adm/v1
kind: DataNode
metadata:
  name: main
spec:
  disks:
    - path: /data/disk0
    - path: /data/disk1
  deploy:
    - selector: {labels: {storage: "yes"}}
---
apiVersion: cubefs.adm/v1
kind: ObjectNode
metadata:
  name: main
spec:
  deploy:
    - selector: {labels: {control: "yes"}}
---
apiVersion: cubefs.adm/v1
kind: LcNode
metadata:
  name: main
spec:
  deploy:
    - hosts: [a2, b2]
