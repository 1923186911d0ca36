#!/usr/bin/env bash
# Prints the linker flags that stamp a Kubernetes binary with the pinned version.
set -euo pipefail
cd "$(dirname "$0")/.."
version=$(go list -m -f '{{.Version}}' k8s.io/kubernetes)
IFS=. read -r major minor _ <<<"${version#v}"
for package in k8s.io/component-base/version k8s.io/client-go/pkg/version; do
  printf -- '-X %s ' "$package.gitVersion=$version" "$package.gitMajor=$major" "$package.gitMinor=$minor"
done
