# The smallest cluster that can hold a volume with three replicas. It does not survive the loss of its host.
apiVersion: cubefs.adm/v1
kind: Zone
metadata:
  name: default
spec:
  nodesets:
    - name: rack1
      hosts:
        # Reached as root over SSH. Put your own host's address here.
        - {host: h1, hostname: 10.0.0.11}
---
apiVersion: cubefs.adm/v1
kind: Master
metadata:
  name: main
spec:
  deploy:
    - host: h1
---
apiVersion: cubefs.adm/v1
kind: MetaNode
metadata:
  name: main
spec:
  config:
    # Left out, each of the three would count on half of the host's memory.
    totalMem: 2GiB
  deploy:
    # adm gives each replica its own ports.
    - {host: h1, replica: 3}
---
apiVersion: cubefs.adm/v1
kind: DataNode
metadata:
  name: main
spec:
  disks:
    - path: /data/disk${ replica } # Make /data/disk0, /data/disk1 and /data/disk2 first.
  deploy:
    - {host: h1, replica: 3}
---
apiVersion: cubefs.adm/v1
kind: ObjectNode
metadata:
  name: main
spec:
  deploy:
    - host: h1
---
apiVersion: cubefs.adm/v1
kind: User
metadata:
  name: me
---
apiVersion: cubefs.adm/v1
kind: Volume
metadata:
  name: trial
spec:
  owner: me
  capacity: 10GiB
