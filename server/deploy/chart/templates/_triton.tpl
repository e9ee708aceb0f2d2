{{/*
Triton as a sidecar: it starts before the shard server and stops after it. It starts empty, and the
shard server sends it the networks of each release.
*/}}
{{- define "muse.triton" -}}
- name: triton
  image: {{ .image }}
  restartPolicy: Always
  args:
    - tritonserver
    - --model-repository=/triton
    - --model-control-mode=explicit
    - --disable-auto-complete-config
    - --grpc-address=127.0.0.1
    - --grpc-port=8001
    - --http-address=127.0.0.1
    - --http-port=8000
    - --metrics-address=0.0.0.0
    - --metrics-port=8002
    - --exit-timeout-secs=5
    {{- range .extraArgs }}
    - {{ quote . }}
    {{- end }}
  ports:
    - { name: triton-metrics, containerPort: 8002 }
  # The kubelet cannot reach a pod's loopback, so these run inside.
  {{- $live := list "curl" "--fail" "--silent" "--noproxy" "*" "http://127.0.0.1:8000/v2/health/live" }}
  startupProbe:
    exec: { command: {{ toJson $live }} }
    periodSeconds: 2
    timeoutSeconds: 2
    failureThreshold: 150
  livenessProbe:
    exec: { command: {{ toJson $live }} }
    timeoutSeconds: 5
  resources: {{ toJson .resources }}
  securityContext:
    allowPrivilegeEscalation: false
    capabilities: { drop: [ALL] }
  volumeMounts:
    - { name: triton, mountPath: /triton, readOnly: true }
    - { name: shared-memory, mountPath: /dev/shm }
{{- end }}
