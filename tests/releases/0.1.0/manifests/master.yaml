{
  "apiVersion": "cubefs.adm/v1",
  "kind": "Master",
  "metadata": {
    "name": "main"
  },
  "spec": {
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
