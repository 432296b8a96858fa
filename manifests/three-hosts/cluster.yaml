# Three hosts. The data outlives any one of them, but each write needs all three, so writes are refused while one is away.
# A restart or loan of a datanode therefore waits for `adm approve`. ../four-hosts avoids that.
# Copy this folder, then put your own hosts in zone.yaml.
apiVersion: cubefs.adm/v1
kind: Cluster
metadata:
  name: demo
spec:
  image: cubefs/cfs-server:v3.5.3
  # On each host, configs, logs and metadata go below this.
  dataRoot: /var/lib/cubefs
  ssh:
    user: root
    # The hosts' keys must be in ~/.ssh/known_hosts. To log in with one key in particular:
    # keyFile: ~/.ssh/id_ed25519
