package contract

import (
	"time"

	"k8s.io/apimachinery/pkg/util/version"
)

// Ending is a terminal status. Its message must end with Message.
type Ending struct{ Phase, Reason, Message string }

// Promises is what one version of the kubelet promises.
type Promises struct {
	Killed   Ending // a pod that had to be killed
	Clean    Ending // a pod that exits 0 on SIGTERM
	Rejected Ending // a pod that arrives during a shutdown
	// SandboxCondition is whether PodReadyToStartContainers is reported.
	SandboxCondition bool
	// FailsEarly is whether a pod is reported Failed while its containers still run.
	FailsEarly bool
}

// LeaderWait is how long a candidate must leave the lock with a terminal holder of this grace period.
func (p Promises) LeaderWait(grace time.Duration) time.Duration {
	if !p.FailsEarly {
		return 0
	}
	return grace + 5*time.Second
}

// newest stands for any version after those in the table.
const newest = 1000

// Minor returns the minor version that a build is held to. An unstamped build
// is held to the newest promises.
func Minor(gitVersion string) uint {
	v, err := version.ParseGeneric(gitVersion)
	if err != nil || v.Major() != 1 {
		return newest
	}
	return v.Minor()
}

// PromisesOf is the table of what each version promises.
func PromisesOf(minor uint) Promises {
	const rejected = "Pod was rejected as the node is shutting down."
	if minor < 22 {
		shutdown := Ending{"Failed", "Shutdown", "Node is shutting, evicting pods"}
		refused := Ending{"Failed", "Shutdown", "Node is in progress of shutting down, not admitting any new pods"}
		return Promises{Killed: shutdown, Clean: shutdown, Rejected: refused, FailsEarly: true}
	}
	terminated := Ending{"Failed", "Terminated", "Pod was terminated in response to imminent node shutdown."}
	p := Promises{Killed: terminated, Clean: terminated, Rejected: Ending{"Failed", "NodeShutdown", rejected}}
	if minor >= 27 {
		p.Clean = Ending{Phase: "Succeeded"}
	}
	p.SandboxCondition = minor >= 29
	return p
}

// KillFloor is the least time that a kubelet leaves between SIGTERM and SIGKILL.
const KillFloor = 2 * time.Second

// Tolerance holds every allowance that a check or a wait makes.
type Tolerance struct {
	// Early allows for a witness that notes an event a moment after it happened.
	Early time.Duration
	// Late is the most that SIGKILL or a power cut may be overdue. It is under a
	// second, the unit of grace periods, so that an error of one unit shows.
	Late time.Duration
	// Prompt is how soon a reaction to a signal is due.
	Prompt time.Duration
	// Handover is how long the kubelet may take between groups, and from the
	// last group to releasing the lock: it may relist containers, unmount
	// volumes and write statuses.
	Handover time.Duration
	// Quiet is how long a wait goes on when nothing happens and nothing is due.
	Quiet time.Duration
	// Patience bounds a wait for something that has no promised time.
	Patience time.Duration
	// SetUp bounds a step before the shutdown. Missing it is never the kubelet's fault.
	SetUp time.Duration
}

// Tolerances returns the allowances on a machine that is scale times slower than usual.
func Tolerances(scale int) Tolerance {
	ms := time.Duration(max(scale, 1)) * time.Millisecond
	return Tolerance{
		Early: 250 * ms, Late: 700 * ms, Prompt: 1000 * ms, Handover: 2500 * ms,
		Quiet: 3500 * ms, Patience: 12_000 * ms, SetUp: 120_000 * ms,
	}
}
