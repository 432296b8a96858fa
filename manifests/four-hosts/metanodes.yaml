apiVersion: cubefs.adm/v1
kind: MetaNode
metadata:
  name: main
spec:
  # CubeFS's own keys go under `config`, in every role.
  config:
    # The percentage of the host's memory. For a fixed amount, write `totalMem: 8GiB` instead.
    memRatio: 50
  deploy:
    - hosts: [h1, h2, h3, h4]
