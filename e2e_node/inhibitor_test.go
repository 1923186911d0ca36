package e2enode

import (
	"context"
	"errors"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	. "github.com/nodeshutdowne2e/node-shutdown-e2e/framework"
	"github.com/nodeshutdowne2e/node-shutdown-e2e/framework/contract"
	"github.com/nodeshutdowne2e/node-shutdown-e2e/framework/node"
	"github.com/nodeshutdowne2e/node-shutdown-e2e/framework/workload"
)

// expectDrain requires that the next shutdown stops the pod, under a lock.
func expectDrain(ctx context.Context, f *Framework, n *node.Node, pod workload.Pod) {
	GinkgoHelper()
	Expect(f.Signal(ctx, n).Drain(ctx)).To(Keep(contract.LetFinish(pod), contract.HoldLockUntilStopped(pod), contract.ReleaseLockPromptly(pod)))
}

var _ = Area("Inhibitor", GracefulShutdown, func(f *Framework) {
	roomy := func() node.Option { return node.GracePeriods(Seconds(20), Seconds(8)) }
	expectDelay := func(ctx context.Context, n *node.Node, want time.Duration) {
		GinkgoHelper()
		delay, err := n.Logind().Delay(ctx)
		f.Must(err, "reading logind's delay")
		f.Promise(contract.LogindDelay).Expect(delay).To(Equal(want), "logind's delay is %s where %s was due", delay, want)
	}

	It("holds one delay lock on shutdown until the last group has stopped", Long, func(ctx SpecContext) {
		n := f.Boot(ctx, node.GracePeriods(Seconds(10), Seconds(7)))
		locks, err := n.Logind().Inhibitors(ctx)
		f.Must(err, "listing the locks")
		f.Promise(contract.LockShape).Expect(locks).To(ConsistOf(And(HaveField("What", "shutdown"), HaveField("Mode", "delay"))),
			"the kubelet's lock is not a delay lock on shutdown")
		web, dns := workload.ExitsAfter("web", Seconds(0.5)), workload.ExitsAfter("dns", Seconds(1)).Critical()
		f.Run(ctx, n, web, dns)

		Expect(f.Signal(ctx, n).Drain(ctx)).To(Keep(contract.HoldLockUntilStopped(web, dns), contract.ReleaseLockPromptly(dns)))
	})

	It("releases the lock at once on a node without pods", Brief, func(ctx SpecContext) {
		n := f.Boot(ctx, roomy())

		Expect(f.Signal(ctx, n).Drain(ctx)).To(Keep(contract.ReleaseLockPromptly()))
	})

	It("does not wait out a window whose pods exit early", Long, FixedIn(23, contract.Handover), func(ctx SpecContext) {
		n := f.Boot(ctx, roomy())
		web, dns := workload.ExitsAfter("web", 0), workload.ExitsAfter("dns", 0).Critical()
		f.Run(ctx, n, web, dns)

		Expect(f.Signal(ctx, n).Drain(ctx)).To(Keep(contract.HandOverPromptly(web, dns), contract.ReleaseLockPromptly(dns)))
	})

	It("raises logind's delay to the whole shutdown period", Brief, func(ctx SpecContext) {
		expectDelay(ctx, f.Boot(ctx, node.GracePeriods(Seconds(90), Seconds(20))), Seconds(90))
	})

	It("raises logind's delay to the sum of all priority windows", Brief, ByPodPriority, func(ctx SpecContext) {
		n := f.Boot(ctx, node.PriorityGroups(node.Group(0, Seconds(4)), node.Group(10, Seconds(7)), node.Group(20, Seconds(2))))

		expectDelay(ctx, n, Seconds(13))
	})

	It("leaves a larger delay of logind's alone", Brief, func(ctx SpecContext) {
		expectDelay(ctx, f.Boot(ctx, roomy(), node.LogindDelay(Seconds(300))), Seconds(300))
	})

	It("takes the lock when logind is slow to reload", Brief, FixedIn(35, contract.Armed, 133133), func(ctx SpecContext) {
		expectDelay(ctx, f.Boot(ctx, roomy(), node.SlowReload(500*time.Millisecond)), Seconds(20))
	})

	It("is armed again after a restart of the bus", Long, FixedIn(22, contract.Armed, 100328), func(ctx SpecContext) {
		n := f.Boot(ctx, roomy())
		web := workload.ExitsAfter("web", Seconds(0.5))
		f.Run(ctx, n, web)

		restart := f.FromNow(n)
		f.Must(n.RestartBus(ctx), "restarting the bus")

		restart.Eventually(ctx, contract.TakeNewLock(contract.Armed))
		f.AwaitArmed(ctx, n)
		expectDrain(ctx, f, n, web)
	})

	It("is still armed after a restart of logind", func(ctx SpecContext) {
		n := f.Boot(ctx, roomy())
		web := workload.ExitsAfter("web", Seconds(0.5))
		f.Run(ctx, n, web)

		f.Must(n.RestartLogind(ctx), "restarting logind")

		f.AwaitArmed(ctx, n)
		expectDrain(ctx, f, n, web)
	})

	It("drains the pods that an earlier kubelet started", func(ctx SpecContext) {
		n := f.Boot(ctx, roomy())
		web := workload.ExitsAfter("web", Seconds(0.5))
		f.Run(ctx, n, web)

		restart := f.FromNow(n)
		f.Must(n.RestartKubelet(), "restarting the kubelet")

		restart.Eventually(ctx, contract.TakeNewLock(contract.Armed))
		f.AwaitArmed(ctx, n)
		expectDrain(ctx, f, n, web)
	})

	It("takes no lock and stops no pod when both periods are zero", func(ctx SpecContext) {
		n := f.BootUnarmed(ctx, node.GracePeriods(0, 0))
		web := workload.ExitsAfter("web", 0)
		f.Run(ctx, n, web)

		f.Signal(ctx, n).Throughout(ctx, Tolerance().Prompt, contract.TakeNoLock(), contract.LeaveAlone(web), contract.StayReady())
	})

	It("refuses a period when the feature gate is off", Brief, func(ctx SpecContext) {
		f.ExpectRefusal(ctx, `(?i)shutdownGracePeriod.* requires feature gate GracefulNodeShutdown\b`, roomy(), node.GatesOff())
	})

	It("runs pods without a bus, and logs why the feature is off", Brief, func(ctx SpecContext) {
		n := f.BootUnarmed(ctx, roomy(), node.WithoutBus())
		boot, web := f.FromNow(n), workload.IgnoresSIGTERM("web")

		f.Create(ctx, n, web)

		boot.Eventually(ctx, contract.Run(web))
		f.Promise(contract.ExplainsOff).Expect(n.KubeletLogLines("shutdown manager")).To(ContainElement(ContainSubstring("system_bus_socket")),
			"the kubelet's log does not say that graceful shutdown is off for want of a bus")
	})

	It("ignores a malformed signal and a signal for sleep", Issue(97951), func(ctx SpecContext) {
		n := f.Boot(ctx, roomy())
		web := workload.ExitsAfter("web", Seconds(0.5))
		f.Run(ctx, n, web)
		f.Settle(ctx, n)

		noise := f.FromNow(n)
		f.Must(errors.Join(n.Emit(), n.Emit("true"), n.Emit(uint32(1)), n.Logind().EmitSleep()), "sending signals")

		noise.Throughout(ctx, Tolerance().Prompt, contract.LeaveAlone(web), contract.StayReady(), contract.HoldOneLock())
		expectDrain(ctx, f, n, web)
	})

	It("swaps its lock for one new one on a cancel with no shutdown", Brief, func(ctx SpecContext) {
		n := f.Boot(ctx, roomy())

		cancel := f.Cancel(n)

		cancel.Within(ctx, Tolerance().Quiet, contract.TakeNewLock(contract.Relock), contract.HoldOneLock())
		Expect(cancel).To(Keep(contract.StayReady()))
		Expect(f.Signal(ctx, n).Drain(ctx)).To(Keep(contract.ReleaseLockPromptly()))
	})

	It("drains again on a second shutdown after a cancelled one", func(ctx SpecContext) {
		n := f.Boot(ctx, roomy())
		f.Signal(ctx, n).Eventually(ctx, contract.TurnNotReady())
		f.Cancel(n).Eventually(ctx, contract.TurnReady())
		web := workload.ExitsAfter("web", Seconds(0.5))
		f.Run(ctx, n, web)

		Expect(f.Signal(ctx, n).Drain(ctx)).To(Keep(contract.StartStoppingAtOnce(web), contract.LetFinish(web)))
	})
})
