apiVersion: cubefs.adm/v1
kind: Master
metadata:
  name: main
spec:
  # A fourth master would add nothing: four, like three, can do without only one.
  deploy:
    - hosts: [h1, h2, h3]
