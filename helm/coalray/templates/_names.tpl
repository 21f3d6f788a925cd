{{- define "coalray.labels" -}}
{{- /* Not app.kubernetes.io/name, which KubeRay sets on its pods and selects them by. */ -}}
app.kubernetes.io/part-of: coalray
app.kubernetes.io/instance: {{ .Release.Name }}
{{- end }}

{{- define "coalray.root" -}}
{{ required "Set storage.root to s3://BUCKET or s3://BUCKET/PREFIX." .Values.storage.root | trimSuffix "/" }}
{{- end }}

{{/* Fails without KubeRay. It comes before each lookup too, whose own error would be less clear. */}}
{{- define "coalray.needsKubeRay" -}}
{{- range list "RayCluster" "RayJob" "RayService" }}
{{- if not ($.Capabilities.APIVersions.Has (printf "ray.io/v1/%s" .)) }}
{{- fail (printf "This cluster has no %s. Install the KubeRay operator, 1.7 or later, first." .) }}
{{- end }}
{{- end }}
{{- end }}

{{- define "coalray.secret" -}}
{{ .Values.auth.existingSecret | default (printf "%s-auth" .Release.Name) }}
{{- end }}

{{/* jobs/job.yaml. Its data is always in the bucket, so it can never be the demo. */}}
{{- define "coalray.job" -}}
{{- $given := .Values.job }}
{{- if .Values.jobFile }}
{{- $given = fromYaml .Values.jobFile }}
{{- with $given.Error }}{{ fail (printf "jobFile is not YAML: %s" .) }}{{ end }}
{{- end }}
{{- $root := include "coalray.root" . }}
{{- $job := dict "data" (printf "%s/data" $root) "out" (printf "%s/run" $root) }}
{{- range $name, $value := $given }}
{{- if and $value (not (hasKey $.Values.job $name)) }}
{{- fail (printf "On a cluster, a job file holds data, out, clear, unlabelled, preset, minutes and settings. Remove '%s'." $name) }}
{{- end }}
{{- if $value }}{{ $_ := set $job $name $value }}{{ end }}
{{- end }}
{{- range list "data" "out" }}
{{- if not (regexMatch "^s3://[^$]+$" (get $job . | toString)) }}
{{- fail (printf "The job's %s must be an s3:// address, since pods share no disk." .) }}
{{- end }}
{{- end }}
{{- range $films := list "clear" "unlabelled" }}
{{- with get $job $films }}
{{- $refusal := printf "The job's %s must be a list of s3:// addresses, since pods share no disk." $films }}
{{- if not (kindIs "slice" .) }}{{ fail $refusal }}{{ end }}
{{- range . }}
{{- if not (regexMatch "^s3://[^$]+$" (toString .)) }}{{ fail $refusal }}{{ end }}
{{- end }}
{{- end }}
{{- end }}
{{- toYaml $job }}
{{- end }}

{{/*
A RayCluster or RayJob whose name ends in a hash of its spec. Takes root, kind, stem and spec.

KubeRay leaves running pods alone when a spec changes, so a change makes a new object. One that
exists is given back as it is, since the autoscaler and the operator write into it, and Helm would
otherwise conflict with them or undo their work.
*/}}
{{- define "coalray.immutable" -}}
{{- include "coalray.needsKubeRay" .root }}
{{- $name := printf "%s-%s" .stem (sha256sum .spec | trunc 6) }}
{{- $live := lookup "ray.io/v1" .kind .root.Release.Namespace $name }}
apiVersion: ray.io/v1
kind: {{ .kind }}
metadata:
  name: {{ $name }}
  labels: {{- include "coalray.labels" .root | nindent 4 }}
spec: {{- $live.spec | default (fromYaml .spec) | toYaml | nindent 2 }}
{{- end }}
