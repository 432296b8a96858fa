# A zone of SSDs and a zone of hard disks, with roles placed by label.
apiVersion: cubefs.adm/v1
kind: Cluster
metadata:
  name: tiered
spec:
  # SSH settings are layered: cluster < zone < nodeset < host.
  ssh:
    user: root
    keyFile: ~/.ssh/id_ed25519
  # Any value can use these, as in ${ vars.level }.
  vars:
    level: warn
    reserve: 20GiB
