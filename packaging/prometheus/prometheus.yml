global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  # The rules and the dashboard rely on this name. A job is one installation.
  - job_name: hopwire
    authorization:
      # hopwire key create prometheus --role viewer > hopwire.key
      credentials_file: hopwire.key
    static_configs:
      # Each node itself, not the load balancer; its --admin-listen, if it has one.
      - targets: ["127.0.0.1:8080"]
