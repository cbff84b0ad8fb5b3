# Scrapes each node and projector at its --metrics-listen. To scrape the API port instead, add
# `authorization: {credentials_file: FILE}` with the admin key.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: seckill
    static_configs:
      - targets: ["seckill:9100"]
