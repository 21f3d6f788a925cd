{{- /* `helm test` runs `coalray doctor` on the standing cluster, or else in a pod like a worker's. */}}
{{- $job := include "coalray.job" . | fromYaml }}
{{- $command := list "coalray" "doctor" $job.out }}
{{- with $job.preset }}{{ $command = append $command (printf "--preset=%s" .) }}{{ end }}
{{- range $name, $value := $job.settings }}
{{- if not (kindIs "invalid" $value) }}
{{- $command = append $command (printf "--set=%s=%s" $name (toJson $value)) }}
{{- end }}
{{- end }}
{{- $pod := merge (dict "role" "worker" "sharedMemory" true) (pick .Values.workers "cpu" "memory" "disk" "gpus") }}
{{- if .Values.cluster.enabled }}
{{- $head := printf "http://%s-head:8265" .Release.Name }}
{{- /* Just after an install, the head is still pulling its image. */}}
{{- $wait := `until wget -q -t 1 -T 5 -O /dev/null "$0"; do echo "Waiting for the head."; sleep 5; done; exec "$@"` }}
{{- $onceUp := list "bash" "-c" $wait (printf "%s/api/gcs_healthz" $head) }}
{{- $submit := list "ray" "job" "submit" (printf "--address=%s" $head) "--" }}
{{- $command = concat $onceUp $submit $command }}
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
{{- /* Helm leaves the pod running when it stops waiting for it. */}}
{{- $_ := set $template.spec "activeDeadlineSeconds" 1800 }}
spec: {{- set $template.spec "restartPolicy" "Never" | toYaml | nindent 2 }}
