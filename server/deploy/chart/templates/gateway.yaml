{{- $name := printf "%s-gateway" .Release.Name }}
{{- $model := printf "/releases/%s" .Values.releases.model }}
{{- $args := list "gateway" $model (printf "--shard-server=%s-shards:50061" .Release.Name) }}
{{- if .Values.gateway.http.enabled }}
{{- $args = append $args "--http-port=8080" }}
{{- $inNamespace := printf "%s.%s" $name .Release.Namespace }}
{{- $own := list $name $inNamespace (print $inNamespace ".svc") (print $inNamespace ".svc.cluster.local") }}
{{- range concat $own .Values.gateway.http.hosts }}
{{- $args = append $args (print "--allow-host=" .) }}
{{- end }}
{{- range .Values.gateway.http.origins }}
{{- $args = append $args (print "--allow-origin=" .) }}
{{- end }}
{{- end }}
{{- $server := dict "root" . "role" "gateway" "name" $name "own" .Values.gateway "port" 50051 "args" $args -}}
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  labels: {{- include "muse.labels" $server | nindent 4 }}
spec:
  {{- if eq .Values.gateway.service "Headless" }}
  clusterIP: None
  {{- else }}
  type: {{ .Values.gateway.service }}
  {{- end }}
  selector: {{- include "muse.labels" $server | nindent 4 }}
  ports:
    - { name: grpc, port: 50051, targetPort: grpc }
    {{- if .Values.gateway.http.enabled }}
    - { name: {{ ternary "http" "https" .Values.insecure }}, port: 8080, targetPort: http }
    {{- end }}
---
{{ include "muse.server" $server }}
