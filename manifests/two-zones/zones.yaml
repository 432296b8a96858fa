apiVersion: cubefs.adm/v1
kind: Zone
metadata:
  name: east
spec:
  nodesets:
    - name: rack1
      hosts:
        - {host: e1, hostname: 10.0.1.11, labels: {disk: ssd, control: "yes"}}
        - {host: e2, hostname: 10.0.1.12, labels: {disk: ssd, control: "yes"}}
        - {host: e3, hostname: 10.0.1.13, labels: {disk: ssd}}
---
apiVersion: cubefs.adm/v1
kind: Zone
metadata:
  name: west
spec:
  ssh:
    keyFile: ~/.ssh/west_ed25519
  nodesets:
    - name: rack1
      ssh:
        port: 2222
      hosts:
        - {host: w1, hostname: 10.0.2.11, labels: {disk: hdd, control: "yes"}}
        - {host: w2, hostname: 10.0.2.12, labels: {disk: hdd}}
        # SSH goes to `hostname`; the other nodes use `ip`.
        - {host: w3, hostname: w3.example.com, ip: 10.0.2.13, ssh: {port: 22}, labels: {disk: hdd}}
