# adm generates this user's keys, and `adm credentials me` shows them.
apiVersion: cubefs.adm/v1
kind: User
metadata:
  name: me
---
# The S3 bucket `photos`. Taking this manifest out leaves the data alone.
apiVersion: cubefs.adm/v1
kind: Volume
metadata:
  name: photos
spec:
  owner: me
  capacity: 100GiB
