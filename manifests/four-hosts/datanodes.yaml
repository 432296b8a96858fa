apiVersion: cubefs.adm/v1
kind: DataNode
metadata:
  name: main
spec:
  disks:
    # An empty directory, usually a disk's mount point.
    - path: /data/disk0
  deploy:
    - hosts: [h1, h2, h3, h4]
