{
  "apiVersion": "cubefs.adm/v1",
  "kind": "Zone",
  "metadata": {
    "name": "east"
  },
  "spec": {
    "enabled": true,
    "nodesets": [
      {
        "hosts": [
          {
            "host": "h1",
            "hostname": "10.78.3.11"
          },
          {
            "host": "h2",
            "hostname": "10.78.3.12"
          },
          {
            "host": "h3",
            "hostname": "10.78.3.13"
          }
        ],
        "name": "rack1"
      }
    ]
  }
}
