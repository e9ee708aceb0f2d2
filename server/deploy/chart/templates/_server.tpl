{{/*
The Deployment of one kind of server, with its disruption budget and autoscaler. It takes
  root: the chart's context     role: gateway or shard-server     name: of the three objects
  own:  its part of the values  port: for gRPC                    args: the command and its own flags
*/}}
{{- define "muse.server" -}}
{{- $values := .root.Values -}}
{{- $triton := dig "triton" "enabled" false .own -}}
{{- $secrets := include "muse.secrets" . | fromYaml -}}
{{- $scales := gt (int .own.replicas.max) (int .own.replicas.min) -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .name }}
  labels: {{- include "muse.labels" . | nindent 4 }}
spec:
  {{- if not $scales }}
  replicas: {{ .own.replicas.min }}
  {{- end }}
  # Callers find a new pod through DNS, which may be cached for 30 s. Till then the old one stays.
  minReadySeconds: 35
  strategy:
    rollingUpdate: { maxUnavailable: 0, maxSurge: 1 }
  selector:
    matchLabels: {{- include "muse.labels" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "muse.labels" . | nindent 8 }}
    spec:
      # After the drain, calls in flight have 10 s, and then Triton has 5.
      terminationGracePeriodSeconds: {{ add $values.drainSeconds 20 }}
      automountServiceAccountToken: false
      enableServiceLinks: false
      imagePullSecrets: {{ toJson $values.image.pullSecrets }}
      nodeSelector: {{ toJson .own.nodeSelector }}
      tolerations:
        {{- if $triton }}
        - { key: nvidia.com/gpu, operator: Exists, effect: NoSchedule }
        {{- end }}
        {{- range .own.tolerations }}
        - {{ toJson . }}
        {{- end }}
      topologySpreadConstraints:
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "muse.labels" $ | nindent 14 }}
        {{- end }}
      securityContext:
        runAsNonRoot: true
        # Triton too: it can open only its own user's shared memory.
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile: { type: RuntimeDefault }
      {{- if $triton }}
      initContainers: {{- include "muse.triton" .own.triton | nindent 8 }}
      {{- end }}
      containers:
        - name: muse
          image: {{ $values.image.repository }}:{{ $values.image.tag | default .root.Chart.AppVersion }}
          args:
            {{- range .args }}
            - {{ quote . }}
            {{- end }}
            - --host=0.0.0.0
            - --port={{ .port }}
            - --drain-seconds={{ $values.drainSeconds }}
            {{- include "muse.securityFlags" . | trim | nindent 12 }}
            {{- if $triton }}
            - --triton-url=127.0.0.1:8001
            {{- end }}
            - --metrics-host=0.0.0.0
            - --metrics-port=9464
            - --log-level={{ $values.monitoring.logLevel }}
            {{- with $values.monitoring.otlpEndpoint }}
            - --otlp-endpoint={{ . }}
            {{- end }}
            {{- range .own.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: MUSE_DATABASE
              valueFrom:
                secretKeyRef: { name: {{ quote $values.secrets.database }}, key: url }
            {{- if $values.monitoring.otlpEndpoint }}
            - { name: OTEL_TRACES_SAMPLER, value: parentbased_traceidratio }
            - { name: OTEL_TRACES_SAMPLER_ARG, value: {{ quote $values.monitoring.traceShare }} }
            {{- end }}
          ports:
            - { name: grpc, containerPort: {{ .port }} }
            {{- if dig "http" "enabled" false .own }}
            - { name: http, containerPort: 8080 }
            {{- end }}
            - { name: metrics, containerPort: 9464 }
          # Over HTTP, because the kubelet's gRPC probe cannot speak TLS.
          startupProbe:
            httpGet: { path: /ready, port: metrics }
            periodSeconds: 2
            failureThreshold: 300
          readinessProbe:
            httpGet: { path: /ready, port: metrics }
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet: { path: /live, port: metrics }
            timeoutSeconds: 5
            failureThreshold: 6
          resources: {{ toJson .own.resources }}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: releases, mountPath: /releases, readOnly: true }
            - { name: tmp, mountPath: /tmp }
            {{- range $name, $_ := $secrets }}
            - { name: {{ $name }}, mountPath: /etc/muse/{{ $name }}, readOnly: true }
            {{- end }}
            {{- if $triton }}
            - { name: shared-memory, mountPath: /dev/shm }
            {{- end }}
      volumes:
        - name: releases
          persistentVolumeClaim: { claimName: {{ quote $values.releases.claim }}, readOnly: true }
        - { name: tmp, emptyDir: {} }
        {{- range $name, $secret := $secrets }}
        - { name: {{ $name }}, secret: { secretName: {{ quote $secret }} } }
        {{- end }}
        {{- if $triton }}
        - { name: triton, emptyDir: {} }
        - { name: shared-memory, emptyDir: { medium: Memory } }
        {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ .name }}
  labels: {{- include "muse.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "muse.labels" . | nindent 6 }}
{{- if $scales }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: {{ .name }}
  labels: {{- include "muse.labels" . | nindent 4 }}
spec:
  scaleTargetRef: { apiVersion: apps/v1, kind: Deployment, name: {{ .name }} }
  minReplicas: {{ .own.replicas.min }}
  maxReplicas: {{ .own.replicas.max }}
  metrics:
    - type: ContainerResource
      containerResource:
        container: muse
        name: cpu
        target: { type: Utilization, averageUtilization: {{ .own.replicas.cpuPercent }} }
    {{- if and $triton (dig "triton" "queuedCalls" 0 .own) }}
    - type: Pods
      pods:
        metric: { name: nv_inference_pending_request_count }
        target: { type: AverageValue, averageValue: {{ quote .own.triton.queuedCalls }} }
    {{- end }}
{{- end }}
{{- end }}

{{- define "muse.labels" -}}
app.kubernetes.io/name: muse
app.kubernetes.io/instance: {{ quote .root.Release.Name }}
{{- with .role }}
app.kubernetes.io/component: {{ . }}
{{- end }}
{{- with dig "own" "name" "" . }}
muse/group: {{ quote . }}
{{- end }}
{{- end }}
