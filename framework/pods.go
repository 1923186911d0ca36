package framework

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/onsi/ginkgo/v2"
	v1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/nodeshutdowne2e/node-shutdown-e2e/framework/contract"
	"github.com/nodeshutdowne2e/node-shutdown-e2e/framework/node"
	"github.com/nodeshutdowne2e/node-shutdown-e2e/framework/timeline"
	"github.com/nodeshutdowne2e/node-shutdown-e2e/framework/workload"
)

// Run creates the pods on the node, and waits until they are Ready.
func (f *Framework) Run(ctx context.Context, n *node.Node, pods ...workload.Pod) {
	ginkgo.GinkgoHelper()
	f.Create(ctx, n, pods...)
	for _, pod := range pods {
		f.AwaitReady(ctx, pod)
	}
}

// Create creates the pods on the node, and does not wait.
func (f *Framework) Create(ctx context.Context, n *node.Node, pods ...workload.Pod) {
	ginkgo.GinkgoHelper()
	for _, pod := range pods {
		if name, value, needed := pod.Class(); needed {
			_, err := f.Client.SchedulingV1().PriorityClasses().Create(ctx,
				&schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: name}, Value: value}, metav1.CreateOptions{})
			f.Must(ignoreExists(err), "creating PriorityClass "+name)
		}
		f.run.cleanExits = f.run.cleanExits || pod.ExitsCleanly()
		object := pod.Object()
		object.Spec.NodeName = n.Name
		f.Must(onceAdmissionKnows(ctx, func(ctx context.Context) error {
			_, err := f.Client.CoreV1().Pods(f.Namespace).Create(ctx, object, metav1.CreateOptions{})
			return err
		}), "creating pod "+pod.Name())
	}
}

// onceAdmissionKnows waits out the moment between creating a PriorityClass and
// admission hearing of it, which nothing but a refusal shows.
func onceAdmissionKnows(ctx context.Context, create func(context.Context) error) error {
	var last error
	err := wait.PollUntilContextTimeout(ctx, tolerance.Prompt/50, tolerance.Patience, true, func(ctx context.Context) (bool, error) {
		last = create(ctx)
		return !apierrors.IsForbidden(last) || !strings.Contains(last.Error(), "no PriorityClass with name"), nil
	})
	return errors.Join(last, err)
}

func ignoreExists(err error) error {
	if apierrors.IsAlreadyExists(err) {
		return nil
	}
	return err
}

// RunStatic gives the node static pods, and waits until their mirrors are Ready.
func (f *Framework) RunStatic(ctx context.Context, n *node.Node, pods ...workload.Pod) {
	ginkgo.GinkgoHelper()
	f.CreateStatic(n, pods...)
	for _, pod := range pods {
		f.AwaitReady(ctx, pod)
	}
}

// CreateStatic gives the node static pods, and does not wait.
func (f *Framework) CreateStatic(n *node.Node, pods ...workload.Pod) {
	ginkgo.GinkgoHelper()
	for _, pod := range pods {
		object := pod.Object()
		object.Namespace = f.Namespace
		f.Must(n.AddStaticPod(object), "adding static pod "+pod.Name())
	}
}

// AwaitReady waits until the pods run and the API shows them Ready.
func (f *Framework) AwaitReady(ctx context.Context, pods contract.Pods) {
	ginkgo.GinkgoHelper()
	f.awaitPods(ctx, pods, "Ready", func(s timeline.PodStatus, own timeline.Events) bool { return s.Ready && own.Running() > 0 })
}

// AwaitPhase waits until the API shows the pods in a phase.
func (f *Framework) AwaitPhase(ctx context.Context, pods contract.Pods, phase v1.PodPhase) {
	ginkgo.GinkgoHelper()
	f.awaitPods(ctx, pods, string(phase), func(s timeline.PodStatus, _ timeline.Events) bool { return s.Phase == string(phase) })
}

// AwaitEvent waits for an event of each pod, as a step of setting a spec up.
func (f *Framework) AwaitEvent(ctx context.Context, pods contract.Pods, kind timeline.Kind, text string) {
	ginkgo.GinkgoHelper()
	f.awaitPods(ctx, pods, strings.TrimSpace(string(kind)+" "+text), func(_ timeline.PodStatus, own timeline.Events) bool {
		return own.Where(func(e timeline.Event) bool { return strings.Contains(e.Text, text) }).Has(kind)
	})
}

func (f *Framework) awaitPods(ctx context.Context, pods contract.Pods, what string, reached func(timeline.PodStatus, timeline.Events) bool) {
	ginkgo.GinkgoHelper()
	deletion := what == string(timeline.Deleted)
	ending := deletion || timeline.PodStatus{Phase: what}.Terminal()
	for _, pod := range pods.Names() {
		var status timeline.PodStatus
		var done bool
		began := f.run.recorder.Now()
		(&Episode{f: f}).waitUntil(ctx, func(r contract.Record) bool {
			if last, ok := r.Events.Of(pod).Last(timeline.Status); ok {
				status = *last.Status
			}
			done = reached(status, r.Events.Of(pod))
			return done || status.Phase == string(v1.PodFailed) && !deletion
		}, func(r contract.Record) time.Duration {
			// Once a pod has ended, only a broken kubelet takes long to say so.
			if end, ok := r.Events.Of(pod).Last(timeline.Exited, timeline.Killed); ok && ending {
				return max(began, end.At) + 2*tolerance.Patience
			}
			return began + tolerance.SetUp
		})
		if !done {
			f.Must(fmt.Errorf("it is %s. %s", status, status.Message), fmt.Sprintf("waiting for pod %q: %s", pod, what))
		}
	}
}

// Delete deletes a pod with its own grace period.
func (f *Framework) Delete(ctx context.Context, pod workload.Pod) {
	ginkgo.GinkgoHelper()
	f.Note("deleting pod %s", pod.Name())
	f.Must(f.Client.CoreV1().Pods(f.Namespace).Delete(ctx, pod.Name(), metav1.DeleteOptions{}), "deleting pod "+pod.Name())
}

// StartCSIDriver gives the node the driver behind workload.Pod.CSIVolume.
func (f *Framework) StartCSIDriver(ctx context.Context, n *node.Node) {
	ginkgo.GinkgoHelper()
	_, err := f.Client.StorageV1().CSIDrivers().Create(ctx, workload.CSIDriverObject(), metav1.CreateOptions{})
	f.Must(ignoreExists(err), "declaring the CSI driver")
	recorder := f.run.recorder
	driver, err := workload.ServeCSI(ctx, n.Root(), func(pod string) {
		recorder.Add(timeline.Event{Kind: timeline.Unmounted, Node: n.Name, Pod: pod})
	})
	f.Must(err, "starting the CSI driver")
	ginkgo.DeferCleanup(driver.Stop)
	ctx, cancel := context.WithTimeout(ctx, tolerance.SetUp)
	defer cancel()
	select {
	case <-driver.Registered:
	case <-ctx.Done():
		f.Must(context.Cause(ctx), "registering the CSI driver")
	}
}
