{{- /* `helm test` runs `coalray doctor` on the standing cluster, or else in a pod like a worker's. */}}
{{- $job := include "coalray.job" . | fromYaml }}
{{- $command := list "coalray" "doctor" $job.out }}
{{- with $job.preset }}{{ $command = append $command (printf "--preset=%s" .) }}{{ end }}
{{- $pod := merge (dict "role" "worker") (pick .Values.workers "cpu" "memory" "disk" "gpus") }}
{{- if .Values.cluster.enabled }}
{{- $submit := list "ray" "job" "submit" (printf "--address=http://%s-head:8265" .Release.Name) "--" }}
{{- $command = concat $submit $command }}
{{- $pod = dict "role" "test" "cpu" "500m" "memory" "1Gi" }}
{{- end }}
{{- $template := include "coalray.pod" (merge (dict "root" . "command" $command) $pod) | fromYaml }}
apiVersion: v1
kind: Pod
metadata:
  name: {{ .Release.Name }}-doctor
  labels: {{ toJson $template.metadata.labels }}
  annotations:
    helm.sh/hook: test
spec: {{- set $template.spec "restartPolicy" "Never" | toYaml | nindent 2 }}
