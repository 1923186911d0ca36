periodics:
  - name: ci-node-shutdown-1-37
    interval: 24h
    cluster: k8s-infra-prow-build
    decorate: true
    decoration_config: {timeout: 90m}
    extra_refs:
      - {org: kubernetes, repo: kubernetes, base_ref: release-1.37, path_alias: k8s.io/kubernetes}
      - {org: nodeshutdowne2e, repo: node-shutdown-e2e, base_ref: main, workdir: true}
    annotations:
      description: The default suite on release-1.37
      testgrid-dashboards: sig-node-kubelet
      testgrid-tab-name: ci-node-shutdown-1-37
      testgrid-alert-email: kubernetes-sig-node-test-failures@googlegroups.com
    spec:
      containers:
        - image: gcr.io/k8s-staging-test-infra/kubekins-e2e:v20260810-7619858115-master
          command: [runner.sh]
          args: [hack/test-kubernetes.sh, /home/prow/go/src/k8s.io/kubernetes]
          securityContext: {privileged: true}
          resources:
            requests: {cpu: "7", memory: 20Gi}
            limits: {cpu: "7", memory: 20Gi}

  - name: ci-node-shutdown-1-36
    interval: 24h
    cluster: k8s-infra-prow-build
    decorate: true
    decoration_config: {timeout: 90m}
    extra_refs:
      - {org: kubernetes, repo: kubernetes, base_ref: release-1.36, path_alias: k8s.io/kubernetes}
      - {org: nodeshutdowne2e, repo: node-shutdown-e2e, base_ref: main, workdir: true}
    annotations:
      description: The default suite on release-1.36
      testgrid-dashboards: sig-node-kubelet
      testgrid-tab-name: ci-node-shutdown-1-36
      testgrid-alert-email: kubernetes-sig-node-test-failures@googlegroups.com
    spec:
      containers:
        - image: gcr.io/k8s-staging-test-infra/kubekins-e2e:v20260810-7619858115-master
          command: [runner.sh]
          args: [hack/test-kubernetes.sh, /home/prow/go/src/k8s.io/kubernetes]
          securityContext: {privileged: true}
          resources:
            requests: {cpu: "7", memory: 20Gi}
            limits: {cpu: "7", memory: 20Gi}

  - name: ci-node-shutdown-1-35
    interval: 24h
    cluster: k8s-infra-prow-build
    decorate: true
    decoration_config: {timeout: 90m}
    extra_refs:
      - {org: kubernetes, repo: kubernetes, base_ref: release-1.35, path_alias: k8s.io/kubernetes}
      - {org: nodeshutdowne2e, repo: node-shutdown-e2e, base_ref: main, workdir: true}
    annotations:
      description: The default suite on release-1.35
      testgrid-dashboards: sig-node-kubelet
      testgrid-tab-name: ci-node-shutdown-1-35
      testgrid-alert-email: kubernetes-sig-node-test-failures@googlegroups.com
    spec:
      containers:
        - image: gcr.io/k8s-staging-test-infra/kubekins-e2e:v20260810-7619858115-master
          command: [runner.sh]
          args: [hack/test-kubernetes.sh, /home/prow/go/src/k8s.io/kubernetes]
          securityContext: {privileged: true}
          resources:
            requests: {cpu: "7", memory: 20Gi}
            limits: {cpu: "7", memory: 20Gi}

  - name: ci-node-shutdown-1-34
    interval: 24h
    cluster: k8s-infra-prow-build
    decorate: true
    decoration_config: {timeout: 90m}
    extra_refs:
      - {org: kubernetes, repo: kubernetes, base_ref: release-1.34, path_alias: k8s.io/kubernetes}
      - {org: nodeshutdowne2e, repo: node-shutdown-e2e, base_ref: main, workdir: true}
    annotations:
      description: The default suite on release-1.34
      testgrid-dashboards: sig-node-kubelet
      testgrid-tab-name: ci-node-shutdown-1-34
      testgrid-alert-email: kubernetes-sig-node-test-failures@googlegroups.com
    spec:
      containers:
        - image: gcr.io/k8s-staging-test-infra/kubekins-e2e:v20260810-7619858115-master
          command: [runner.sh]
          args: [hack/test-kubernetes.sh, /home/prow/go/src/k8s.io/kubernetes]
          securityContext: {privileged: true}
          resources:
            requests: {cpu: "7", memory: 20Gi}
            limits: {cpu: "7", memory: 20Gi}
