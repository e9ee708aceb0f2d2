{{- $everyone := dict "root" . "role" "shard-server" -}}
# One name for every group. Each server says what it holds, so a new group needs no new gateway.
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-shards
  labels: {{- include "muse.labels" $everyone | nindent 4 }}
spec:
  clusterIP: None
  selector: {{- include "muse.labels" $everyone | nindent 4 }}
  ports:
    - { name: grpc, port: 50061, targetPort: grpc }

{{- $model := printf "/releases/%s" .Values.releases.model }}
{{- $shards := printf "/releases/%s" .Values.releases.shards }}
{{- $names := list }}
{{- range .Values.groups }}
{{- if has .name $names }}
{{- fail (printf "two groups are named %s" .name) }}
{{- end }}
{{- $names = append $names .name }}
{{- $own := mergeOverwrite (deepCopy $.Values.shardServers) . }}
{{- $args := list "shard-server" $model $shards }}
{{- range $own.regions }}
{{- $args = append $args (printf "--shard=%s" .) }}
{{- end }}
{{- with $own.share }}
{{- $args = append $args (printf "--share=%s" .) }}
{{- end }}
{{- $name := printf "%s-shards-%s" $.Release.Name .name }}
---
{{ include "muse.server" (dict "root" $ "role" "shard-server" "name" $name "own" $own "port" 50061 "args" $args) }}
{{- end }}
