apiVersion: cubefs.adm/v1
kind: Master
metadata:
  name: main
spec:
  deploy:
    - hosts: [h1, h2, h3]
