{
  "apiVersion": "cubefs.adm/v1",
  "kind": "DataNode",
  "metadata": {
    "name": "main"
  },
  "spec": {
    "config": {
      "logLevel": "info"
    },
    "deploy": [
      {
        "host": "h1"
      },
      {
        "host": "h2"
      },
      {
        "host": "h3"
      }
    ],
    "disks": [
      {
        "path": "/data/disk0"
      }
    ]
  }
}
