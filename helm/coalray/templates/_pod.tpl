{{/*
Every pod of the chart. Takes root, role, cpu and memory, and perhaps disk, gpus, command, ports and
sharedMemory.
*/}}
{{- define "coalray.pod" -}}
{{- $values := .root.Values }}
{{- $trains := eq .role "worker" }}
{{- $drives := has .role (list "head" "job-head") }}
{{- $submits := eq .role "submitter" }}
{{- $place := ternary $values.workers $values.steady $trains }}
{{- $gpus := int .gpus }}
{{- $nodeSelector := $place.nodeSelector }}
{{- if eq .role "serve-worker" }}
{{- $nodeSelector = $values.serve.nodeSelector | default $nodeSelector }}
{{- end }}
{{- $volumes := include "coalray.volumes" . | fromYaml }}
metadata:
  labels:
    {{- include "coalray.labels" .root | nindent 4 }}
    app.kubernetes.io/component: {{ .role }}
  {{- if or (hasSuffix "head" .role) $submits }}
  annotations:
    {{- if $drives }}
    coalray/job: {{ include "coalray.job" .root | quote }}
    {{- end }}
    cluster-autoscaler.kubernetes.io/safe-to-evict: "false"
    karpenter.sh/do-not-disrupt: "true"
  {{- end }}
spec:
  serviceAccountName: {{ .root.Release.Name }}
  {{- /* Only Ray's autoscaler, beside a head, talks to Kubernetes. */}}
  automountServiceAccountToken: {{ hasSuffix "head" .role }}
  enableServiceLinks: false
  {{- if and $gpus $values.gpuRuntimeClass }}
  runtimeClassName: {{ quote $values.gpuRuntimeClass }}
  {{- end }}
  {{- if $submits }}
  restartPolicy: Never
  terminationGracePeriodSeconds: 5
  {{- end }}
  securityContext:
    runAsNonRoot: true
    runAsUser: 1000
    runAsGroup: 1000
    fsGroup: 1000
    seccompProfile: {type: RuntimeDefault}
  {{- with $values.image.pullSecrets }}
  imagePullSecrets:
    {{- range . }}
    - name: {{ quote . }}
    {{- end }}
  {{- end }}
  {{- with $nodeSelector }}
  nodeSelector: {{ toJson . }}
  {{- end }}
  {{- $forGpus := list (dict "key" "nvidia.com/gpu" "operator" "Exists" "effect" "NoSchedule") }}
  {{- with concat $place.tolerations (ternary $forGpus list (gt $gpus 0)) }}
  tolerations: {{ toJson . }}
  {{- end }}
  {{- if or $place.avoidSpot $submits }}
  affinity:
  {{- end }}
  {{- if $submits }}
    {{- /* It can report the loss of the head's node only from another node. */}}
    podAntiAffinity:
      preferredDuringSchedulingIgnoredDuringExecution:
        - weight: 100
          podAffinityTerm:
            topologyKey: kubernetes.io/hostname
            labelSelector:
              matchLabels:
                {{- include "coalray.labels" .root | nindent 16 }}
                app.kubernetes.io/component: job-head
  {{- end }}
  {{- if $place.avoidSpot }}
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms:
          - matchExpressions:
              - {key: eks.amazonaws.com/capacityType, operator: NotIn, values: [SPOT]}
              - {key: karpenter.sh/capacity-type, operator: NotIn, values: [spot]}
              - {key: cloud.google.com/gke-spot, operator: NotIn, values: ["true"]}
              - {key: cloud.google.com/gke-preemptible, operator: NotIn, values: ["true"]}
              - {key: kubernetes.azure.com/scalesetpriority, operator: NotIn, values: [spot]}
  {{- end }}
  containers:
    - name: {{ .role }}
      {{- $repository := required "Set image.repository to where you pushed coalray's image." $values.image.repository }}
      image: {{ printf "%s:%s" $repository ($values.image.tag | default .root.Chart.AppVersion) | quote }}
      imagePullPolicy: {{ $values.image.pullPolicy }}
      {{- with .command }}
      command: {{ toJson . }}
      {{- end }}
      {{- with .ports }}
      ports:
        {{- range $name, $port := . }}
        - {name: {{ $name }}, containerPort: {{ $port }}, protocol: TCP}
        {{- end }}
      {{- end }}
      {{- if $submits }}
      livenessProbe: {{- include "coalray.headProbe" . | nindent 8 }}
      {{- end }}
      securityContext: {{- include "coalray.confined" . | nindent 8 }}
      resources:
        {{- $amounts := dict "cpu" (toString .cpu) "memory" .memory }}
        {{- if $gpus }}{{ $_ := set $amounts "nvidia.com/gpu" (toString $gpus) }}{{ end }}
        limits: {{ toJson $amounts }}
        {{- /* The disk has no limit, because a pod that passed one would be evicted. */}}
        {{- with .disk }}{{ $_ := set $amounts "ephemeral-storage" . }}{{ end }}
        requests: {{ toJson $amounts }}
      {{- $env := include "coalray.env" . | trim }}
      env: {{- $env | nindent 8 }}
        {{- if not (include "coalray.onlySubmits" .) }}
        {{- range $values.env }}
        {{- $name := .name }}
        {{- range fromYamlArray $env }}
        {{- if eq .name $name }}
        {{- fail (printf "The chart sets %s itself. Remove it from env." $name) }}
        {{- end }}
        {{- end }}
        - {{ toJson . }}
        {{- end }}
        {{- end }}
      {{- with $volumes.mounts }}
      volumeMounts: {{ toJson . }}
      {{- end }}
  {{- with $volumes.sources }}
  volumes: {{ toJson . }}
  {{- end }}
{{- end }}

{{/* Not empty for a pod that only talks to a head, and so needs no storage, variables or volumes. */}}
{{- define "coalray.onlySubmits" -}}
{{- if has .role (list "submitter" "test") }}yes{{ end }}
{{- end }}

{{/* A pod's volumes, as `sources` and `mounts`. */}}
{{- define "coalray.volumes" -}}
{{- $values := .root.Values }}
{{- $drives := has .role (list "head" "job-head") }}
{{- /* KubeRay gives its own pods shared memory in the same way. */}}
{{- $sharedMemory := .sharedMemory }}
{{- range $values.volumeMounts }}
{{- if eq (toString .mountPath) "/dev/shm" }}{{ $sharedMemory = false }}{{ end }}
{{- end }}
{{- if not (include "coalray.onlySubmits" .) }}
sources:
  {{- if $sharedMemory }}
  - {name: shared-mem, emptyDir: {medium: Memory, sizeLimit: {{ .memory }}}}
  {{- end }}
  {{- if $drives }}
  {{- /* From an annotation, so that each RayJob carries its own and no shell ever sees it. */}}
  - name: job
    downwardAPI:
      items:
        - path: job.yaml
          fieldRef: {fieldPath: "metadata.annotations['coalray/job']"}
  {{- end }}
  {{- with $values.storage.caConfigMap }}
  - name: storage-ca
    configMap: {name: {{ quote . }}, items: [{key: ca.crt, path: ca.crt}]}
  {{- end }}
  {{- range $values.volumes }}
  - {{ toJson . }}
  {{- end }}
mounts:
  {{- if $sharedMemory }}
  - {name: shared-mem, mountPath: /dev/shm}
  {{- end }}
  {{- if $drives }}
  - {name: job, mountPath: /opt/coalray/jobs/job.yaml, subPath: job.yaml, readOnly: true}
  {{- end }}
  {{- if $values.storage.caConfigMap }}
  - {name: storage-ca, mountPath: /etc/coalray/storage-ca, readOnly: true}
  {{- end }}
  {{- range $values.volumeMounts }}
  - {{ toJson . }}
  {{- end }}
{{- end }}
{{- end }}

{{/*
This ends a submitter whose head has been silent for two minutes. KubeRay retries a job whose
submitter failed, but never one whose head it has itself failed to reach for five minutes.
*/}}
{{- define "coalray.headProbe" -}}
exec:
  command:
    - python
    - -c
    - |
      import http.client, os, sys
      head = http.client.HTTPConnection(os.environ["RAY_DASHBOARD_ADDRESS"], timeout=10)
      head.request("GET", "/api/gcs_healthz")
      sys.exit(0 if head.getresponse().status == 200 else 1)
periodSeconds: 15
timeoutSeconds: 15
failureThreshold: 8
{{- end }}

{{- define "coalray.confined" -}}
allowPrivilegeEscalation: false
capabilities: {drop: [ALL]}
{{- end }}

{{/* Each role gets only the secrets that it uses. */}}
{{- define "coalray.env" -}}
{{- $storage := .root.Values.storage }}
{{- $secret := include "coalray.secret" .root }}
{{- if ne .role "dashboard" }}
- {name: RAY_AUTH_MODE, value: token}
- name: RAY_AUTH_TOKEN
  valueFrom: {secretKeyRef: {name: {{ quote $secret }}, key: auth_token}}
{{- end }}
{{- if has .role (list "head" "job-head") }}
{{- $workers := .root.Values.workers }}
{{- $each := dict "CPU" $workers.cpu "GPU" $workers.gpus }}
- name: COALRAY_NODE_TYPES
  value: {{ dict "workers" (dict "resources" $each "max_workers" $workers.max) | toJson | quote }}
{{- end }}
{{- if hasPrefix "serve-" .role }}
- name: COALRAY_API_KEY
  valueFrom: {secretKeyRef: {name: {{ quote $secret }}, key: api_key}}
- {name: RAY_SERVE_HTTP_PROXY_CALLBACK_IMPORT_PATH, value: coalray.serving.proxy.middleware}
- {name: RAY_SERVE_RUN_USER_CODE_IN_SEPARATE_THREAD, value: "0"}
- {name: RAY_SERVE_RUN_ROUTER_IN_SEPARATE_LOOP, value: "0"}
{{- end }}
{{- if not (include "coalray.onlySubmits" .) }}
{{- range $name := list "AWS_ACCESS_KEY_ID" "AWS_SECRET_ACCESS_KEY" }}
{{- with $storage.credentialsSecret }}
- name: {{ $name }}
  valueFrom: {secretKeyRef: {name: {{ quote . }}, key: {{ $name }}}}
{{- end }}
{{- end }}
{{- if $storage.caConfigMap }}
- {name: AWS_CA_BUNDLE, value: /etc/coalray/storage-ca/ca.crt}
{{- end }}
{{- range $name, $value := dict "AWS_ENDPOINT_URL" $storage.endpoint "AWS_DEFAULT_REGION" $storage.region }}
{{- with $value }}
- {name: {{ $name }}, value: {{ quote . }}}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
