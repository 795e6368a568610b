# Scrape each door's admin listener itself, not a load balancer in front of several.
# The alerts expect the job to be named gitdoor.
global:
  scrape_interval: 15s
  evaluation_interval: 15s
rule_files: [alerts.yml]
scrape_configs:
  - job_name: gitdoor
    static_configs:
      - targets: ["127.0.0.1:8418"]
