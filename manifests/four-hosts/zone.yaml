apiVersion: cubefs.adm/v1
kind: Zone
metadata:
  name: default
spec:
  nodesets:
    - name: rack1
      hosts:
        # `hostname` is where SSH goes. If it is a name, add `ip`: the address that the other nodes use.
        - {host: h1, hostname: 10.0.0.11}
        - {host: h2, hostname: 10.0.0.12}
        - {host: h3, hostname: 10.0.0.13}
        - {host: h4, hostname: 10.0.0.14}
