{
  "apiVersion": "cubefs.adm/v1",
  "kind": "Cluster",
  "metadata": {
    "name": "lab"
  },
  "spec": {
    "backup": {
      "every": "never"
    },
    "image": "adm-stand-in:v3.5.3",
    "openFiles": 20000,
    "pullPolicy": "Never",
    "ssh": {
      "user": "root"
    }
  }
}
