# Add this to Prometheus's configuration, and mount a copy of the Secret's read-token.
scrape_configs:
  - job_name: queen-supervisor
    scrape_interval: 15s
    authorization:
      credentials_file: /etc/prometheus/queen/read-token
    kubernetes_sd_configs:
      - role: pod
        namespaces:
          names: [queen-workers]
        selectors:
          - role: pod
            label: app.kubernetes.io/name=queen-supervisor
    relabel_configs:
      - source_labels: [__meta_kubernetes_pod_container_port_name]
        regex: http
        action: keep
      - source_labels: [__meta_kubernetes_namespace]
        target_label: namespace
      - source_labels: [__meta_kubernetes_pod_name]
        target_label: pod
