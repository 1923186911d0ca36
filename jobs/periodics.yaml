periodics:
  - name: ci-node-shutdown-master
    interval: 4h
    cluster: k8s-infra-prow-build
    decorate: true
    decoration_config: {timeout: 90m}
    extra_refs:
      - {org: kubernetes, repo: kubernetes, base_ref: master, path_alias: k8s.io/kubernetes}
      - {org: nodeshutdowne2e, repo: node-shutdown-e2e, base_ref: main, workdir: true}
    annotations:
      description: The default suite on Kubernetes master
      testgrid-dashboards: sig-node-kubelet
      testgrid-tab-name: ci-node-shutdown-master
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

  - name: ci-node-shutdown-slow
    interval: 24h
    cluster: k8s-infra-prow-build
    decorate: true
    decoration_config: {timeout: 90m}
    extra_refs:
      - {org: kubernetes, repo: kubernetes, base_ref: master, path_alias: k8s.io/kubernetes}
      - {org: nodeshutdowne2e, repo: node-shutdown-e2e, base_ref: main, workdir: true}
    annotations:
      description: The Slow specs on Kubernetes master
      testgrid-dashboards: sig-node-kubelet
      testgrid-tab-name: ci-node-shutdown-slow
      testgrid-alert-email: kubernetes-sig-node-test-failures@googlegroups.com
    spec:
      containers:
        - image: gcr.io/k8s-staging-test-infra/kubekins-e2e:v20260810-7619858115-master
          command: [runner.sh]
          args: [hack/test-kubernetes.sh, /home/prow/go/src/k8s.io/kubernetes, LABEL_FILTER=Slow]
          securityContext: {privileged: true}
          resources:
            requests: {cpu: "7", memory: 20Gi}
            limits: {cpu: "7", memory: 20Gi}

  - name: ci-node-shutdown-gce
    interval: 24h
    cluster: k8s-infra-prow-build
    decorate: true
    decoration_config: {timeout: 90m}
    labels: {preset-service-account: "true"}
    extra_refs:
      - {org: kubernetes, repo: kubernetes, base_ref: master, path_alias: k8s.io/kubernetes}
      - {org: nodeshutdowne2e, repo: node-shutdown-e2e, base_ref: main, workdir: true}
    annotations:
      description: The default suite with the real logind on a GCE VM
      testgrid-dashboards: sig-node-kubelet
      testgrid-tab-name: ci-node-shutdown-gce
      testgrid-alert-email: kubernetes-sig-node-test-failures@googlegroups.com
    spec:
      containers:
        - image: gcr.io/k8s-staging-test-infra/kubekins-e2e:v20260810-7619858115-master
          command: [runner.sh]
          args: [hack/test-kubernetes.sh, /home/prow/go/src/k8s.io/kubernetes, REMOTE=true, LOGIND=systemd, ZONE=us-central1-b, INSTANCE_TYPE=e2-standard-4]
          env:
            # Replace this with a project in which the service account may create VMs.
            - {name: CLOUDSDK_CORE_PROJECT, value: node-shutdown-e2e}
          resources:
            requests: {cpu: "7", memory: 20Gi}
            limits: {cpu: "7", memory: 20Gi}
