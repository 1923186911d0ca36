package node

import (
	"context"
	"fmt"

	coordinationv1 "k8s.io/api/coordination/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"

	"github.com/nodeshutdowne2e/node-shutdown-e2e/framework/timeline"
)

type listWatcher[L runtime.Object] interface {
	List(context.Context, metav1.ListOptions) (L, error)
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}

// follow calls seen for every change from now until the node is closed.
func follow[T, L runtime.Object](ctx context.Context, n *Node, api listWatcher[L], selector string, seen func(watch.EventType, T)) error {
	list, err := api.List(ctx, metav1.ListOptions{FieldSelector: selector, ResourceVersion: "0"})
	if err != nil {
		return err
	}
	from, err := meta.NewAccessor().ResourceVersion(list)
	if err != nil {
		return err
	}
	w, err := watchtools.NewRetryWatcherWithContext(context.WithoutCancel(ctx), from, &cache.ListWatch{
		WatchFuncWithContext: func(ctx context.Context, o metav1.ListOptions) (watch.Interface, error) {
			o.FieldSelector = selector
			return api.Watch(ctx, o)
		},
	})
	if err != nil {
		return err
	}
	broken := make(chan error, 1)
	go func() {
		defer close(broken)
		for e := range w.ResultChan() {
			object, ok := e.Object.(T)
			if !ok {
				broken <- fmt.Errorf("the watch on %s broke, so the timeline has gaps: %v", selector, e.Object)
				return
			}
			seen(e.Type, object)
		}
	}()
	n.onClose(func() error { w.Stop(); return <-broken })
	return nil
}

// Watch records what the API server shows of the node and its pods. Call it
// before the kubelet first starts.
func (n *Node) Watch(ctx context.Context, client kubernetes.Interface) error {
	var lastNode string
	err := follow(ctx, n, client.CoreV1().Nodes(), "metadata.name="+n.Name, func(_ watch.EventType, node *v1.Node) {
		for _, c := range node.Status.Conditions {
			// A node that was cut off still shows Ready, from its last boot.
			state := fmt.Sprint(c.Status, c.Message, node.Status.NodeInfo.BootID)
			if c.Type != v1.NodeReady || state == lastNode {
				continue
			}
			if lastNode = state; c.Status == v1.ConditionTrue {
				n.record(timeline.NodeReady, "")
			} else {
				n.record(timeline.NodeNotReady, c.Message)
			}
		}
	})
	if err != nil {
		return err
	}
	lastPod := map[types.UID]timeline.PodStatus{}
	return follow(ctx, n, client.CoreV1().Pods(""), "spec.nodeName="+n.Name, func(change watch.EventType, pod *v1.Pod) {
		e := timeline.Event{Kind: timeline.Status, Node: n.Name, Pod: n.podName(pod.Name)}
		if status := statusOf(pod); status != lastPod[pod.UID] {
			lastPod[pod.UID], e.Status = status, &status
			n.env.Recorder.Add(e)
		}
		if change == watch.Deleted {
			e.Kind, e.Status = timeline.Deleted, nil
			n.env.Recorder.Add(e)
		}
	})
}

// WatchLease records each renewal of the node's lease from now on.
func (n *Node) WatchLease(ctx context.Context, client kubernetes.Interface) error {
	return follow(ctx, n, client.CoordinationV1().Leases(v1.NamespaceNodeLease), "metadata.name="+n.Name,
		func(watch.EventType, *coordinationv1.Lease) { n.record(timeline.LeaseRenewed, "") })
}

func statusOf(pod *v1.Pod) timeline.PodStatus {
	s := timeline.PodStatus{UID: string(pod.UID), Phase: string(pod.Status.Phase), Reason: pod.Status.Reason, Message: pod.Status.Message}
	_, s.Mirror = pod.Annotations[v1.MirrorPodAnnotationKey]
	if pod.Spec.Priority != nil {
		s.Priority = *pod.Spec.Priority
	}
	for _, c := range pod.Status.Conditions {
		// Spelt out, so that a renamed constant cannot rename the expectation too.
		switch {
		case c.Type == "Ready":
			s.Ready = c.Status == v1.ConditionTrue
		case c.Type == "PodReadyToStartContainers":
			s.Sandbox = string(c.Status)
		case c.Type == "DisruptionTarget" && c.Status == v1.ConditionTrue:
			s.Disruption = c.Reason
		}
	}
	return s
}
