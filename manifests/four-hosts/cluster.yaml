# Four hosts: the fewest on which writes go on while one is restarted or lent, since each write needs three.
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
