{{- define "lakefeed.fullname" -}}
{{- contains "lakefeed" .Release.Name | ternary .Release.Name (print .Release.Name "-lakefeed") -}}
{{- end }}

{{- define "lakefeed.serviceAccount" -}}
{{- .Values.serviceAccount.name | default (.Values.serviceAccount.create | ternary (include "lakefeed.fullname" .) "default") -}}
{{- end }}

{{- /* The name of a pipeline's ConfigMap, and the stem of its workloads' names. Takes root and name. */}}
{{- define "lakefeed.pipelineName" -}}
{{- include "lakefeed.fullname" .root }}-{{ .name | replace "_" "-" -}}
{{- end }}

{{- define "lakefeed.releaseSelector" -}}
app.kubernetes.io/name: lakefeed
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "lakefeed.labels" -}}
{{ include "lakefeed.releaseSelector" . }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ .Chart.Name }}-{{ .Chart.Version | replace "+" "_" }}
{{- end }}

{{- /* A selector cannot change, so it leaves out the number of shards. Takes root, name and shard. */}}
{{- define "lakefeed.shardSelector" -}}
{{ include "lakefeed.releaseSelector" .root }}
lakefeed/pipeline: {{ .name | quote }}
lakefeed/shard: {{ .shard | quote }}
{{- end }}
