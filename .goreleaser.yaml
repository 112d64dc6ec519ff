# "make release" builds the archives and packages into dist/. It publishes nothing.
version: 2
project_name: lakefeed

before:
  hooks:
    - deploy/completions.sh bin/completions

builds:
  - main: ./cmd/lakefeed
    env: [CGO_ENABLED=0]
    targets: [linux_amd64, linux_arm64, darwin_amd64, darwin_arm64]
    # Linker flags only: -trimpath would compile every dependency again instead of using the build cache.
    ldflags: ["-s -w -X main.version={{ .Version }}"]

archives:
  - formats: [tar.gz]
    files:
      - README*
      - docs
      - {src: bin/completions/*, dst: completions, strip_parent: true}

nfpms:
  - formats: [deb]
    file_name_template: "{{ .ConventionalFileName }}"
    description: Copies database tables into Apache Iceberg and keeps them current
    maintainer: lakefeed
    section: database
    recommends: [ca-certificates]
    contents:
      - {src: bin/completions/lakefeed.bash, dst: /usr/share/bash-completion/completions/lakefeed, file_info: {mode: 0644}}
      - {src: bin/completions/lakefeed.zsh, dst: /usr/share/zsh/vendor-completions/_lakefeed, file_info: {mode: 0644}}
      - {src: bin/completions/lakefeed.fish, dst: /usr/share/fish/vendor_completions.d/lakefeed.fish, file_info: {mode: 0644}}

checksum:
  name_template: checksums.txt

# GoReleaser's other mode needs a remote and a tag, so every build is a snapshot that is told its version.
snapshot:
  version_template: '{{ envOrDefault "VERSION" "0.0.0-dev" }}'

changelog:
  disable: true

release:
  disable: true
