{
  "apiVersion": "cubefs.adm/v1",
  "kind": "MetaNode",
  "metadata": {
    "name": "main"
  },
  "spec": {
    "config": {
      "totalMem": "2GiB"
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
    ]
  }
}
