# The S3 gateways, at port 17410. Give clients both, or put a load balancer before them: each is away at times.
apiVersion: cubefs.adm/v1
kind: ObjectNode
metadata:
  name: main
spec:
  deploy:
    - hosts: [h1, h4]
