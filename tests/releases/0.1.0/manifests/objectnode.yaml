{
  "apiVersion": "cubefs.adm/v1",
  "kind": "ObjectNode",
  "metadata": {
    "name": "main"
  },
  "spec": {
    "deploy": [
      {
        "host": "h1"
      }
    ]
  }
}
