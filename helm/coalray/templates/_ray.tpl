{{/* The size of each pod's Ray object store, which is 512 MiB. */}}
{{- define "coalray.objectStoreBytes" -}}
"536870912"
{{- end }}

{{/* What all three kinds of Ray cluster share. Takes root, role, cpu and memory. */}}
{{- define "coalray.headed" -}}
rayVersion: {{ quote .root.Values.image.rayVersion }}
authOptions: {mode: token, secretName: {{ include "coalray.secret" .root | quote }}}
headGroupSpec:
  serviceType: ClusterIP
  rayStartParams:
    num-cpus: "0"
    dashboard-host: 0.0.0.0
    disable-usage-stats: "true"
    object-store-memory: {{ include "coalray.objectStoreBytes" . }}
  {{- $ports := dict "gcs-server" 6379 "dashboard" 8265 }}
  {{- if eq .role "serve-head" }}{{ $_ := set $ports "serve" 8000 }}{{ end }}
  template: {{- include "coalray.pod" (merge (dict "ports" $ports) .) | nindent 4 }}
{{- end }}

{{/* A cluster that trains. Takes root and the head's role. */}}
{{- define "coalray.trainingCluster" -}}
{{- $workers := .root.Values.workers }}
{{- include "coalray.headed" (merge (dict) . .root.Values.head) }}
enableInTreeAutoscaling: true
autoscalerOptions:
  version: v2
  idleTimeoutSeconds: {{ int $workers.idleSeconds }}
  securityContext: {{- include "coalray.confined" . | nindent 4 }}
workerGroupSpecs:
  - groupName: workers
    replicas: {{ int $workers.min }}
    minReplicas: {{ int $workers.min }}
    maxReplicas: {{ int $workers.max }}
    rayStartParams: {object-store-memory: {{ include "coalray.objectStoreBytes" . }}}
    {{- $pod := merge (dict "root" .root "role" "worker") (pick $workers "cpu" "memory" "disk" "gpus") }}
    template: {{- include "coalray.pod" $pod | nindent 6 }}
{{- end }}

{{/* A RayJob's spec. With a cluster of its own, it can start again when it loses its head. */}}
{{- define "coalray.rayJob" -}}
entrypoint: python jobs/{{ .Values.training.script }}.py
backoffLimit: {{ int .Values.training.retries }}
shutdownAfterJobFinishes: true
{{- /* The submitter holds the log, and needs a moment to read its end. */}}
ttlSecondsAfterFinished: 30
rayClusterSpec: {{- include "coalray.trainingCluster" (dict "root" . "role" "job-head") | nindent 2 }}
{{- /* A second submitter would wait for a dead head until KubeRay gave the job up for good. */}}
submitterConfig: {backoffLimit: 0}
submitterPodTemplate:
  {{- include "coalray.pod" (dict "root" . "role" "submitter" "cpu" "500m" "memory" "1Gi") | nindent 2 }}
{{- end }}

{{/* The RayService. Takes root and model. */}}
{{- define "coalray.rayService" -}}
{{- $serve := .root.Values.serve }}
{{- $most := max $serve.replicas $serve.maxReplicas }}
apiVersion: ray.io/v1
kind: RayService
metadata:
  name: {{ .root.Release.Name }}
  labels:
    {{- include "coalray.labels" .root | nindent 4 }}
    {{- /* With these three, Helm adopts one that `coalray cluster deploy` made. */}}
    app.kubernetes.io/managed-by: Helm
  annotations:
    meta.helm.sh/release-name: {{ .root.Release.Name }}
    meta.helm.sh/release-namespace: {{ .root.Release.Namespace }}
    coalray/model: {{ quote .model }}
    coalray/model-in-values: {{ quote $serve.model }}
spec:
  serveConfigV2: |
    http_options: {host: 0.0.0.0, port: 8000}
    applications:
      - name: coalray
        route_prefix: /
        import_path: coalray.serving.deployment:application
        args:
          model: {{ toJson .model }}
          min_replicas: {{ int $serve.replicas }}
          max_replicas: {{ $most }}
          cpus: {{ int $serve.cpu }}
        {{- if $serve.gpus }}
        {{- /* The application looks for GPUs itself, but may be built before a worker is up. */}}
        deployments:
          - name: detector
            ray_actor_options: {num_cpus: {{ int $serve.cpu }}, num_gpus: 1}
        {{- end }}
  rayClusterConfig:
    {{- $head := dict "root" .root "role" "serve-head" "cpu" 1 "memory" $serve.headMemory "disk" $serve.disk }}
    {{- include "coalray.headed" $head | nindent 4 }}
    enableInTreeAutoscaling: true
    autoscalerOptions:
      version: v2
      securityContext: {{- include "coalray.confined" . | nindent 8 }}
    workerGroupSpecs:
      - groupName: replicas
        replicas: {{ int $serve.replicas }}
        minReplicas: {{ int $serve.replicas }}
        {{- /* A new model's replicas start before the old ones stop. */}}
        maxReplicas: {{ mul 2 $most }}
        rayStartParams: {object-store-memory: {{ include "coalray.objectStoreBytes" . }}}
        {{- $pod := dict "root" .root "role" "serve-worker" "ports" (dict "serve" 8000) }}
        {{- $pod = merge $pod (pick $serve "cpu" "memory" "disk" "gpus") }}
        template: {{- include "coalray.pod" $pod | nindent 10 }}
{{- end }}
