# Two of the three masters are in east, so the cluster does not survive the loss of that zone.
apiVersion: cubefs.adm/v1
kind: Master
metadata:
  name: main
spec:
  config:
    logLevel: ${ vars.level }
  deploy:
    - selector: {labels: {control: "yes"}}
