{{- $name := printf "%s-gateway" .Release.Name }}
{{- $model := printf "/releases/%s" .Values.releases.model }}
{{- $args := list "gateway" $model (printf "--shard-server=%s-shards:50061" .Release.Name) }}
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
---
{{ include "muse.server" $server }}
