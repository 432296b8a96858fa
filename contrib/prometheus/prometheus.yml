# For a Prometheus on the machine of `adm serve --listen 127.0.0.1:9470`.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: adm
    static_configs:
      - targets: [127.0.0.1:9470]
  - job_name: cubefs
    http_sd_configs:
      - url: http://127.0.0.1:9470/v1/prometheus/targets
        refresh_interval: 15s
