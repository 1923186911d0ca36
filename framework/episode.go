package framework

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/onsi/ginkgo/v2"
	"github.com/onsi/gomega/types"

	"github.com/nodeshutdowne2e/node-shutdown-e2e/framework/contract"
	"github.com/nodeshutdowne2e/node-shutdown-e2e/framework/node"
	"github.com/nodeshutdowne2e/node-shutdown-e2e/framework/timeline"
)

// Episode is a stretch of the timeline, from some moment to the present,
// usually a shutdown. Checks judge it.
type Episode struct {
	f     *Framework
	node  string
	began time.Duration
}

// FromNow begins an episode of the node, without doing anything to it.
func (f *Framework) FromNow(n *node.Node) *Episode {
	return &Episode{f, n.Name, f.run.recorder.Now()}
}

func (f *Framework) record(node string, began time.Duration) contract.Record {
	t := f.run.recorder.Timeline()
	return contract.Record{
		Timeline: t, Node: node, Began: began, Now: f.run.recorder.Now(),
		Promises: contract.PromisesOf(KubeletMinor()), Tolerance: tolerance,
	}
}

// Record is the episode as a check sees it now.
func (e *Episode) Record() contract.Record { return e.f.record(e.node, e.began) }

// waitUntil returns true once done holds, or false at the deadline, which may
// move. Time for which the machine was stalled does not count.
func (e *Episode) waitUntil(ctx context.Context, done func(contract.Record) bool, deadline func(contract.Record) time.Duration) bool {
	ginkgo.GinkgoHelper()
	for from := e.f.run.recorder.Now(); ; {
		changed := e.f.run.recorder.Changed()
		r := e.Record()
		if r.Events.Has(timeline.KubeletCrash) {
			e.f.checkInvariants()
		}
		if done(r) {
			return true
		}
		due := deadline(r)
		left := due + r.Events.Stalled(max(from, due-tolerance.Patience), r.Now) - r.Now
		if left <= 0 {
			return false
		}
		if r.Now > due+tolerance.SetUp {
			e.f.Must(errors.New("the machine is starved of CPU"), "waiting")
		}
		select {
		case <-changed:
		case <-time.After(max(left, stallSample)):
		case <-ctx.Done():
			e.f.Must(context.Cause(ctx), "waiting")
		}
	}
}

func (e *Episode) waitFor(ctx context.Context, d time.Duration, done func(contract.Record) bool) bool {
	ginkgo.GinkgoHelper()
	deadline := e.f.run.recorder.Now() + d
	return e.waitUntil(ctx, done, func(contract.Record) time.Duration { return deadline })
}

func (e *Episode) judge(check contract.Check) {
	ginkgo.GinkgoHelper()
	if v := check(e.Record()); v != nil {
		e.f.broke(v)
	}
}

// Eventually waits for the checks to hold, and fails the spec if they do not.
func (e *Episode) Eventually(ctx context.Context, checks ...contract.Check) {
	ginkgo.GinkgoHelper()
	e.Within(ctx, tolerance.Patience, checks...)
}

// Within is Eventually with a limit of its own.
func (e *Episode) Within(ctx context.Context, d time.Duration, checks ...contract.Check) {
	ginkgo.GinkgoHelper()
	check := contract.All(checks...)
	if !e.waitFor(ctx, d, func(r contract.Record) bool { return check(r) == nil }) {
		e.judge(check)
	}
}

// Throughout requires the checks to hold for d from now.
func (e *Episode) Throughout(ctx context.Context, d time.Duration, checks ...contract.Check) {
	ginkgo.GinkgoHelper()
	check := contract.All(checks...)
	e.waitFor(ctx, d, func(r contract.Record) bool { return check(r) != nil })
	e.judge(check)
}

// Drain waits until the node's pods have stopped and its lock is released, or
// until a working kubelet would have done more. It judges nothing.
func (e *Episode) Drain(ctx context.Context) *Episode {
	ginkgo.GinkgoHelper()
	e.waitUntil(ctx, contract.Record.Drained, contract.Record.NextDue)
	return e
}

// Finish is Drain, and also waits for the pods' last statuses.
func (e *Episode) Finish(ctx context.Context) *Episode {
	ginkgo.GinkgoHelper()
	e.waitUntil(ctx, func(r contract.Record) bool { return r.Drained() && r.Reported() }, contract.Record.NextDue)
	return e
}

// Keep matches an Episode in which all the checks hold.
func Keep(checks ...contract.Check) types.GomegaMatcher { return &keep{check: contract.All(checks...)} }

type keep struct {
	check     contract.Check
	violation *contract.Violation
}

func (k *keep) Match(actual any) (bool, error) {
	e, ok := actual.(*Episode)
	if !ok {
		return false, fmt.Errorf("Keep judges an *Episode, not a %T", actual)
	}
	k.violation = k.check(e.Record())
	return k.violation == nil, nil
}

func (k *keep) FailureMessage(any) string {
	current.run.violation = k.violation
	return k.violation.Message
}

func (*keep) NegatedFailureMessage(any) string { return "every check held, but one was meant to fail" }
