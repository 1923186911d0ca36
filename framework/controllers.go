package framework

import (
	"context"
	"errors"

	"github.com/onsi/ginkgo/v2"
	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeshutdowne2e/node-shutdown-e2e/framework/contract"
	"github.com/nodeshutdowne2e/node-shutdown-e2e/framework/node"
	"github.com/nodeshutdowne2e/node-shutdown-e2e/framework/workload"
)

// CreateDeployment has a Deployment keep one pod of this kind on the spec's nodes.
func (f *Framework) CreateDeployment(ctx context.Context, pod workload.Pod) {
	ginkgo.GinkgoHelper()
	_, err := f.Client.AppsV1().Deployments(f.Namespace).Create(ctx, &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Name: pod.Name()}, Spec: appsv1.DeploymentSpec{Selector: pod.Selector(), Template: f.Template(pod)},
	}, metav1.CreateOptions{})
	f.Must(err, "creating Deployment "+pod.Name())
}

// CreateStatefulSet has a StatefulSet keep one pod of this kind on the spec's nodes.
func (f *Framework) CreateStatefulSet(ctx context.Context, pod workload.Pod) {
	ginkgo.GinkgoHelper()
	_, err := f.Client.AppsV1().StatefulSets(f.Namespace).Create(ctx, &appsv1.StatefulSet{
		ObjectMeta: metav1.ObjectMeta{Name: pod.Name()}, Spec: appsv1.StatefulSetSpec{Selector: pod.Selector(), Template: f.Template(pod)},
	}, metav1.CreateOptions{})
	f.Must(err, "creating StatefulSet "+pod.Name())
}

// CreateDaemonSet has a DaemonSet keep a pod of this kind on each of the spec's nodes.
func (f *Framework) CreateDaemonSet(ctx context.Context, pod workload.Pod) {
	ginkgo.GinkgoHelper()
	_, err := f.Client.AppsV1().DaemonSets(f.Namespace).Create(ctx, &appsv1.DaemonSet{
		ObjectMeta: metav1.ObjectMeta{Name: pod.Name()}, Spec: appsv1.DaemonSetSpec{Selector: pod.Selector(), Template: f.Template(pod)},
	}, metav1.CreateOptions{})
	f.Must(err, "creating DaemonSet "+pod.Name())
}

// Template is the pod as a controller's template, bound to this spec's nodes.
func (f *Framework) Template(pod workload.Pod) v1.PodTemplateSpec {
	f.run.cleanExits = f.run.cleanExits || pod.ExitsCleanly()
	template := pod.Template()
	template.Spec.NodeSelector = map[string]string{specLabel: f.id()}
	return template
}

// AwaitMadeFrom waits until a controller's pod runs on the node, and returns its name.
func (f *Framework) AwaitMadeFrom(ctx context.Context, n *node.Node, template workload.Pod) contract.Named {
	ginkgo.GinkgoHelper()
	var made contract.Named
	if !f.FromNow(n).waitFor(ctx, tolerance.SetUp, func(r contract.Record) bool {
		made = contract.MadeFrom(r.Events.On(n.Name), template.Name())
		return len(made) > 0
	}) {
		f.Must(errors.New("none started"), "waiting for a pod of "+template.Name())
	}
	f.AwaitReady(ctx, made)
	return made
}
