apiVersion: cubefs.adm/v1
kind: ObjectNode
metadata:
  name: main
spec:
  deploy:
    - hosts: [e3, w3]
