# CubeFS allows one media type in a zone: 1 is SSD, 2 is HDD.
apiVersion: cubefs.adm/v1
kind: DataNode
metadata:
  name: ssd
spec:
  config:
    mediaType: 1
    # Counts up on each host: 17310, then 17311.
    listen: ${ auto_add("data-port", 17310) }
  disks:
    - path: /data/ssd${ replica }
      reserve: ${ vars.reserve }
  deploy:
    # Two datanodes a host, with one disk each.
    - selector: {labels: {disk: ssd}}
      replica: 2
---
apiVersion: cubefs.adm/v1
kind: DataNode
metadata:
  name: hdd
spec:
  config:
    mediaType: 2
  disks:
    - {path: /data/hdd0, reserve: "${ vars.reserve }"}
    - {path: /data/hdd1, reserve: "${ vars.reserve }"}
  deploy:
    - selector: {zone: west, labels: {disk: hdd}}
