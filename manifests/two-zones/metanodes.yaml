apiVersion: cubefs.adm/v1
kind: MetaNode
metadata:
  name: main
spec:
  config:
    logLevel: ${ vars.level }
    totalMem: 16GiB
  deploy:
    - selector: {zone: east}
    # An entry's config wins over the role's, key by key.
    - selector: {zone: west}
      config:
        totalMem: 8GiB
