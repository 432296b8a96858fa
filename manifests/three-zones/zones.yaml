apiVersion: cubefs.adm/v1
kind: Zone
metadata:
  name: a
spec:
  nodesets:
    - name: rack1
      hosts:
        - {host: a1, hostname: 10.0.1.11, labels: {control: "yes", storage: "yes"}}
        - {host: a2, hostname: 10.0.1.12, labels: {storage: "yes"}}
        - {host: a3, hostname: 10.0.1.13, labels: {storage: "yes"}}
---
apiVersion: cubefs.adm/v1
kind: Zone
metadata:
  name: b
spec:
  nodesets:
    - name: rack1
      hosts:
        - {host: b1, hostname: 10.0.2.11, labels: {control: "yes", storage: "yes"}}
        - {host: b2, hostname: 10.0.2.12, labels: {storage: "yes"}}
        - {host: b3, hostname: 10.0.2.13, labels: {storage: "yes"}}
---
apiVersion: cubefs.adm/v1
kind: Zone
metadata:
  name: c
spec:
  nodesets:
    - name: rack1
      hosts:
        - {host: c1, hostname: 10.0.3.11, labels: {control: "yes", storage: "yes"}}
        - {host: c2, hostname: 10.0.3.12, labels: {storage: "yes"}}
        - {host: c3, hostname: 10.0.3.13, labels: {storage: "yes"}}
    - name: apps
      hosts:
        - {host: app1, hostname: 10.0.3.21}
