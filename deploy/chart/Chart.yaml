apiVersion: v2
name: lakefeed
description: Pipelines that copy database tables into Apache Iceberg and keep them current
type: application
version: 0.1.0
# The first version with a Job's podReplacementPolicy on by default.
kubeVersion: ">=1.29.0-0"
