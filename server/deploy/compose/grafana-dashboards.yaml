apiVersion: 1
providers:
  - name: muse
    type: file
    options:
      path: /etc/grafana/dashboards
