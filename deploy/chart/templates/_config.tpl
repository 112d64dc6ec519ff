{{- /* The templates here take name and pipeline. */}}

{{- define "lakefeed.port" }}8642{{ end }}

{{- define "lakefeed.config" -}}
{{- $own := dict "name" .name "http" (dict "listen" (print ":" (include "lakefeed.port" .))) }}
{{- mergeOverwrite (deepCopy .pipeline.config) $own | toYaml }}
{{- end }}

{{- /* Refuses settings that lakefeed would accept but that go wrong in a pod. */}}
{{- define "lakefeed.checkConfig" -}}
{{- $config := .pipeline.config }}
{{- $place := printf "pipelines.%s" .name }}
{{- if regexMatch "_shard[0-9]+$" .name }}
  {{- fail (printf "%s: a name that ends in _shard and a number would share a slot with another pipeline's shard: choose another" $place) }}
{{- end }}
{{- if ne (toString ($config.name | default .name)) .name }}
  {{- fail (printf "%s.config.name: the key under pipelines is the name: rename the key to %v to keep that pipeline's slot and ledger" $place $config.name) }}
{{- end }}
{{- $catalog := $config.lake.catalog | default "" }}
{{- /* A REST catalog chooses the storage itself, and only the pod knows what a reference holds. */}}
{{- $remote := or (regexMatch "^(s3a?://|\\$\\{)" ($config.lake.warehouse | default "")) (regexMatch "^(https?://|\\$\\{)" $catalog) }}
{{- if not (and $catalog $remote) }}
  {{- fail (printf "%s.config.lake: a pod keeps no files: set warehouse to s3://bucket/path and name a catalog" $place) }}
{{- end }}
{{- if and (eq (toString $config.source.start) "snapshot") (not .pipeline.schedule) }}
  {{- fail (printf "%s: with source.start: snapshot, a Deployment would copy every table over and over: set schedule" $place) }}
{{- end }}
{{- end }}

{{- /* The pipeline's memory setting and half as much again, as a Kubernetes quantity. */}}
{{- define "lakefeed.memory" -}}
{{- $text := .pipeline.config.memory | default "512MiB" | toYaml | trimAll "\"'" | lower | nospace }}
{{- $number := regexFind "^[0-9]+(\\.[0-9]+)?" $text }}
{{- $units := dict "" 1 "k" 1e3 "m" 1e6 "g" 1e9 "t" 1e12 "ki" 1024 "mi" 1048576 "gi" 1073741824 "ti" 1099511627776 }}
{{- $unit := get $units ($text | trimPrefix $number | trimSuffix "b") }}
{{- if not (and $number $unit) }}
  {{- fail (printf "pipelines.%s.config.memory: the chart cannot size a pod from %q: write a size like 512MiB, or set pod.resources.limits.memory" .name .pipeline.config.memory) }}
{{- end }}
{{- divf (mulf $number $unit 1.5) 1048576 | ceil | int64 }}Mi
{{- end }}
