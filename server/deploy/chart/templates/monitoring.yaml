{{- $selector := include "muse.labels" (dict "root" .) | fromYaml }}
{{- $labels := merge (dict) .Values.monitoring.labels $selector }}
{{- if .Values.monitoring.podMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ .Release.Name }}
  labels: {{ toJson $labels }}
spec:
  selector:
    matchLabels: {{ toJson $selector }}
  podMetricsEndpoints:
    {{- range $port := list "metrics" "triton-metrics" }}
    - port: {{ $port }}
      relabelings:
        # The alerts and the dashboard take each job whose name begins with muse as one cluster.
        - targetLabel: job
          replacement: {{ eq $port "metrics" | ternary "muse" "triton" }}/{{ $.Release.Namespace }}/{{ $.Release.Name }}
        - { targetLabel: instance, sourceLabels: [__meta_kubernetes_pod_name] }
    {{- end }}
{{- end }}
{{- with .Values.monitoring.rules }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ $.Release.Name }}
  labels: {{ toJson $labels }}
spec: {{- nindent 2 . }}
{{- end }}
