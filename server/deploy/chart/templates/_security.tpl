{{/* The Secrets that a role mounts, by their folder under /etc/muse. */}}
{{- define "muse.secrets" -}}
{{- $secrets := .root.Values.secrets -}}
{{- if not .root.Values.insecure -}}
{{- if not (and $secrets.tls (or $secrets.tokens $secrets.clientCa)) -}}
{{- fail "set secrets.tls, with secrets.tokens or secrets.clientCa; or set insecure" -}}
{{- end -}}
tls: {{ quote $secrets.tls }}
{{- if eq .role "gateway" }}
{{- with $secrets.tokens }}
tokens: {{ quote . }}
{{- end }}
{{- with $secrets.clientCa }}
client-ca: {{ quote . }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}

{{- define "muse.securityFlags" -}}
{{- if .root.Values.insecure }}
- --insecure
{{- else }}
- --tls-cert=/etc/muse/tls/tls.crt
- --tls-key=/etc/muse/tls/tls.key
{{- if eq .role "gateway" }}
- --tls-ca=/etc/muse/tls/ca.crt
{{- if .root.Values.secrets.tokens }}
- --tokens=/etc/muse/tokens/tokens.toml
{{- end }}
{{- if .root.Values.secrets.clientCa }}
- --tls-client-ca=/etc/muse/client-ca/ca.crt
{{- end }}
{{- else }}
- --tls-client-ca=/etc/muse/tls/ca.crt
{{- end }}
{{- end }}
{{- end }}
