package contract

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"
)

var web, dns, late = Named{"web"}, Named{"dns"}, Named{"late"}

// Each check passes on what is common plus kept, and fails on what is common plus broken.
var cases = []struct {
	id                         ID
	check                      Check
	common, kept, broken, says string
}{
	{KubeletAlive, Invariants(), "", "", "1 - kubelet-crash exit 2", "crashed: exit 2"},
	{TerminalNotReady, Invariants(), "", "1 web Failed", "1 web FailedReady", "still Ready"},
	{PhaseIsFinal, Invariants(), "1 web Failed", "2 web Failed", "2 web Running", "from Failed to Running"},
	{NoRestart, Invariants(), "0 web sigterm; 3 web started", "2 - cancel", "", "started again"},
	{Order, StopInOrder(web, dns), "0 web sigterm; 3 web exited", "3 dns sigterm", "1 dns sigterm", `critical pod "dns" got SIGTERM 2.00s before regular pod "web"`},
	{Order, StopInOrder(web, dns), "0 web sigterm; 4.5 web killed", "4 dns sigterm", "", "never got SIGTERM"},
	{PromptStart, StartStoppingAtOnce(web), "", "0.9 web pre-stop", "1.1 web sigterm", "1.10s after the signal"},
	{Handover, HandOverPromptly(web, dns), "0 web sigterm; 1 web exited", "3 dns sigterm", "4 dns sigterm", "3.00s after the group"},
	{Handover, HandOverAfterWindow(4*time.Second, dns), "", "4.5 dns sigterm", "6 dns sigterm", "ran out"},
	{KillNotEarly, KillAfter(4*time.Second, web), "0 web sigterm", "4 web killed", "3 web killed", "owed 4.00s"},
	{KillNotEarly, KillAfter(4*time.Second, web), "4 web killed", "0 web sigterm", "", "without SIGTERM"},
	{KillNotLate, KillAfter(4*time.Second, web), "0 web sigterm", "4.5 web killed", "5 web killed", "killed 5.00s after"},
	{KillNotLate, KillAfter(4*time.Second, web), "0 web sigterm", "4 web killed", "", "still runs"},
	{Uncut, LetFinish(web), "0 web sigterm", "1 web exited", "1 web killed", "cut off 1.00s into"},
	{PreStopFirst, RunPreStopFirst(time.Second, web), "0 web pre-stop", "1 web sigterm", "0.5 web sigterm", "into its 1.00s preStop"},
	{PreStopFirst, RunPreStopFirst(time.Second, web), "1 web sigterm", "0 web pre-stop", "", "never ran"},
	{SidecarOrder, StopContainersInOrder(web, "a", "b"), "0 web/a sigterm; 2 web/a exited", "2.1 web/b sigterm", "1 web/b sigterm", `before "a"`},
	{UnmountFirst, UnmountBefore(web, dns), "2 dns sigterm", "1 web unmounted", "3 web unmounted", "still mounted"},
	{WithinWindow, EndWithinWindow(web), "", "4 web killed", "9 web killed", "ran until 9.00s"},
	{Unharmed, LeaveAlone(web), "", "1 web Unready", "1 web sigterm", "left alone"},
	{Unharmed, StayReady(), "", "", "1 - node-not-ready", "no shutdown to act on"},
	{Armed, HoldOneLock(), "", "", "1 - lock-released", "holds no"},
	{Armed, HoldOneLock(), "", "", "1 - lock-taken", "holds 2"},
	{Armed, TakeNewLock(Armed), "", "1 - lock-taken", "", "no new"},
	{LockHeld, HoldLockUntilStopped(web, dns), "1 web exited; 3 dns exited", "3 - lock-released", "2 - lock-released", `1.00s before critical pod "dns"`},
	{LockHeld, HoldLockUntilStopped(web), "", "", "-1 - lock-released", "held no"},
	{LockReleased, ReleaseLockPromptly(web), "0 web sigterm; 1 web exited", "3 - lock-released", "4 - lock-released", "released 3.00s after"},
	{LockReleased, ReleaseLockWithin(4 * time.Second), "", "4 - lock-released", "", "still held"},
	{Relock, KeepNewLock(), "1 - lock-taken; 1.1 - lock-released", "", "1.2 - lock-released", "dropped"},
	{DelayLimit, LosePowerAfter(3 * time.Second), "", "3.1 - power-cut", "2 - power-cut", "went off 2.00s"},
	{NotReady, TurnNotReady(), "", "0.5 - node-not-ready node is shutting down", "2 - node-not-ready node is shutting down", "2.00s after"},
	{NotReady, TurnNotReady(), "", "0 - node-not-ready node is shutting down", "0 - node-not-ready PLEG", "with the message"},
	{StaysNotReady, StayNotReady(), "0 - node-not-ready", "", "2 - node-ready", "never cancelled"},
	{ReadyAgain, TurnReady(), "0 - node-not-ready", "2 - node-ready", "", "not Ready"},
	{Lease, RenewLease(2*time.Second, web), "4 web killed; 1 - lease-renewed", "2.5 - lease-renewed", "", "3.00s without"},
	{KilledStatus, ReportKilled(web), "", "1 web Failed", "", "stayed Running with reason (none) where Failed was due"},
	{KilledStatus, ReportKilled(web), "", "1 web Failed", "1 web Bare", "reason Evicted where Terminated"},
	{EndedFirst, ReportOnlyOnceEnded(web), "2 web exited", "2 web Failed", "1 web Failed", "1.00s more"},
	{CleanStatus, ReportCleanExit(web), "", "1 web Succeeded", "1 web Failed", "Failed where Succeeded"},
	{Disruption, SetDisruptionTarget(web), "", "1 web Failed", "1 web Bare", "no DisruptionTarget"},
	{SandboxGone, ReportSandboxGone(web), "", "1 web Failed", "1 web Bare", "True where False"},
	{Rejected, Reject(late), "2 late Rejected", "", "1 late started", "was started"},
	{Rejected, Reject(late), "", "1 late Rejected", "1 late Failed", "where NodeShutdown"},
	{LastStatus, ReportBeforePowerCut(web), "", "1 web Failed", "", "still shows it Running"},
	{DrainUnready, TurnUnreadyWhileDraining(web), "0 web sigterm; 3 web exited", "1 web Unready", "4 web Unready", "stayed Ready"},
	{ShutdownTimes, TakePlaceBetween(time.Time{}.Add(signalAt), time.Time{}.Add(signalAt+3*time.Second)), "0 web sigterm", "3 web exited; 4 - power-cut", "6 web exited; 7 - power-cut", "end at 3.00s"},
	{StaysDown, StayDown(web), "", "", "1 web started", "ran again"},
	{Runs, Run(late), "", "1 late started", "1 late Rejected", "reason NodeShutdown"},
	{NoFalseReason, SetNoShutdownReason(web), "", "", "1 web Failed", "no shutdown was announced"},
	{Replaced, RunPodOf(web, "n"), "", "1 web-x started", "1 dns-x started", "no new pod"},
	{NoRejectLoop, RejectAtMost(1), "1 a Rejected", "", "2 b Rejected", "2 pods in a row"},
	{OneLeader, HaveOneLeader(), "-1 web leading; 2 dns leading", "1 web killed", "3 web killed", "still running"},
	{Takeover, TakeOverPromptly(web, dns), "1 web Failed", "1.5 dns leading", "3 dns leading", "took over 2.00s"},
	{Takeover, Lead(dns), "", "1 dns leading", "", "still waiting"},
	{ReadyzAtOnce, FailReadyzAtOnce(web), "0 web sigterm", "0.1 web unready [-]shutdown failed", "", "readiness stayed green"},
	{ReadyzAtOnce, FailReadyzAtOnce(web), "0 web sigterm", "0.1 web unready [-]shutdown failed", "0.1 web unready [-]etcd failed", "not on its shutdown check"},
	{ServesDelay, ServeFor(3*time.Second, web), "0 web sigterm", "3 web refused", "2 web refused", "stopped serving 2.00s"},
	{ExitsInTime, ExitInTime(), "0 web sigterm 4s; 1 dns exited", "3 web exited code 0", "4 web killed slow", "was killed: slow"},
}

func TestEachCheckPassesAndFails(t *testing.T) {
	for _, c := range cases {
		t.Run(string(c.id), func(t *testing.T) {
			if v := c.check(script(armed + c.common + ";" + c.kept)); v != nil {
				t.Errorf("a kept promise is called broken: %s", v.Message)
			}
			if v := c.check(script(armed + c.common + ";" + c.broken)); v == nil || v.Check != c.id || v.Starved || !strings.Contains(v.Message, c.says) {
				t.Errorf("got %+v, want a violation that says %q", v, c.says)
			}
		})
	}
	if TakeNoLock()(script("0 - signal")) != nil || TakeNoLock()(script(armed)).Check != NoLock {
		t.Error("TakeNoLock does not tell a node with a lock from one without")
	}
}

func TestOnlyAStallThatExplainsADelayExcusesIt(t *testing.T) {
	for stall, starved := range map[string]bool{"3 - stall 2500ms": true, "3 - stall 1s": false, "9 - stall 5s": false} {
		if v := StartStoppingAtOnce(web)(script(armed + "3 web sigterm;" + stall)); v == nil || v.Starved != starved {
			t.Errorf("with %q: %+v", stall, v)
		}
	}
}

func TestPromisesByVersion(t *testing.T) {
	for version, want := range map[string]string{
		"v1.21.2": "Shutdown Failed", "v1.22.4": "Terminated Failed", "v1.26.0-gke.1": "Terminated Failed",
		"v1.27.0-alpha.1": "Terminated Succeeded", "v1.99.0": "Terminated Succeeded", "v0.0.0-master+$Format:%H$": "Terminated Succeeded",
	} {
		if p := PromisesOf(Minor(version)); p.Killed.Reason+" "+p.Clean.Phase != want {
			t.Errorf("%s promises %+v, want %s", version, p, want)
		}
	}
}

// However long a working kubelet's steps take, order and lock hold; and a step taken early always shows.
func TestOrderAndLockOnRandomShutdowns(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	check := All(Invariants(), StopInOrder(web, dns), HoldLockUntilStopped(web, dns))
	for range 500 {
		webTold := 3 * random.Float64()
		webEnd := webTold + 0.5 + 3.5*random.Float64()
		webOver := min(webEnd, 4)
		dnsTold := webOver + 3*random.Float64()
		dnsEnd := dnsTold + 0.5 + 3.5*random.Float64()
		dnsOver := min(dnsEnd, webOver+4)
		judge := func(dnsTold, released float64) *Violation {
			return check(script(armed + fmt.Sprintf("%f web sigterm; %f web exited; %f dns sigterm; %f dns exited; %f - lock-released", webTold, webEnd, dnsTold, dnsEnd, released)))
		}
		early := 0.26 + 0.2*random.Float64()
		if v := judge(dnsTold, dnsOver+random.Float64()); v != nil {
			t.Fatal(v.Message)
		}
		if v := judge(webOver-early, dnsOver); v == nil || v.Check != Order {
			t.Fatalf("SIGTERM %.2fs early: %+v", early, v)
		}
		if v := judge(dnsTold, dnsOver-early); v == nil || v.Check != LockHeld {
			t.Fatalf("a release %.2fs early: %+v", early, v)
		}
	}
}

func TestACalmStretchHoldsNoResend(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for range 500 {
		r := script(fmt.Sprintf("0 - kubelet-start; %f - node-ready", 1+2*random.Float64()))
		first := signalAt + time.Duration(random.Int64N(int64(r.Events[1].At-signalAt)))
		r.Now = r.Events[1].At + time.Duration(random.Int64N(int64(time.Minute)))
		const d = 2500 * time.Millisecond
		if from := r.Now + r.UntilCalm(d); (from-first)/resendEvery != (from+d-first)/resendEvery {
			t.Fatalf("resends begin at %s, and one falls within %s of %s", first, d, from)
		}
	}
}
