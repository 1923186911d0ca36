package contract

// ID names a check. Failures, known issues and seeded faults refer to it.
type ID string

// Descriptions says what each check requires.
var Descriptions = map[ID]string{}

func define(id ID, requires string) ID {
	Descriptions[id] = requires
	return id
}

// Checks made on every timeline.
var (
	TerminalNotReady = define("terminal-not-ready", "A terminal pod is never Ready.")
	PhaseIsFinal     = define("phase-is-final", "A terminal phase never changes.")
	NoRestart        = define("no-restart", "No container starts again after its SIGTERM while one kubelet handles a shutdown.")
	KubeletAlive     = define("kubelet-alive", "The kubelet neither panics nor exits.")
)

// Checks of order and timing.
var (
	Order        = define("order", "A group is told to stop only once the one before has ended or used up its window.")
	PromptStart  = define("prompt-start", "The first pods are told to stop, all together, right after the signal.")
	Handover     = define("handover", "A group is told to stop soon after the one before is over.")
	KillNotEarly = define("kill-not-early", "SIGKILL does not come before the pod's time is up.")
	KillNotLate  = define("kill-not-late", "SIGKILL comes when the pod's time is up.")
	Uncut        = define("uncut", "A pod that finishes within its window exits by itself.")
	PreStopFirst = define("prestop-first", "The preStop hook runs to its end before SIGTERM.")
	SidecarOrder = define("sidecar-order", "Main containers stop first, then sidecars in reverse order.")
	UnmountFirst = define("unmount-first", "A group's volumes are unmounted before the next group is told to stop.")
	WithinWindow = define("within-window", "A pod that was already being deleted does not outlive its window.")
	Unharmed     = define("unharmed", "A pod or node that shutdown has no business with is left alone.")
)

// Checks of the lock and the power.
var (
	Armed        = define("armed", "The kubelet holds exactly one lock and listens for the signal.")
	LockShape    = define("lock-shape", "The lock is a delay lock on shutdown.")
	LockHeld     = define("lock-held", "The lock is held until the last group is over.")
	LockReleased = define("lock-released", "The lock is released soon after the last group is over.")
	Relock       = define("relock", "After a cancelled shutdown the kubelet takes a new lock and keeps it.")
	NoLock       = define("no-lock", "With the feature off, no lock is taken.")
	LogindDelay  = define("logind-delay", "logind's delay is raised to the whole period, and never lowered.")
	DelayLimit   = define("delay-limit", "The power goes off when logind's delay runs out, no sooner and no later.")
	HostConfig   = define("host-config", "The host's logind files allow the configured period.")
	BadConfig    = define("bad-config", "The kubelet refuses a contradictory configuration, and says why.")
	LikeLogind   = define("like-logind", "The stand-in and the real logind behave alike.")
	ExplainsOff  = define("explains-off", "The kubelet's log says why the feature is off.")
)

// Checks of what the API shows.
var (
	NotReady       = define("not-ready", "The node turns NotReady at once, with the message `node is shutting down`.")
	StaysNotReady  = define("stays-not-ready", "The node stays NotReady until the shutdown is cancelled.")
	ReadyAgain     = define("ready-again", "The node is Ready again after a cancel or a boot.")
	Lease          = define("lease", "The node's lease is renewed throughout a drain.")
	KilledStatus   = define("killed-status", "A killed pod is Failed, with its version's reason and message.")
	EndedFirst     = define("ended-first", "A pod is reported terminal only once its containers have ended.")
	CleanStatus    = define("clean-status", "A pod that exits 0 ends as its version promises.")
	Disruption     = define("disruption-target", "A stopped pod has DisruptionTarget, with reason TerminationByKubelet.")
	SandboxGone    = define("sandbox-condition", "PodReadyToStartContainers turns False.")
	Rejected       = define("rejected", "A late pod is rejected with its version's reason, and never starts.")
	LastStatus     = define("last-status", "A pod's terminal status reaches the API before the power goes off.")
	DrainUnready   = define("draining-unready", "A draining pod whose readiness probe fails stops being Ready.")
	NodeEvents     = define("node-events", "A shutdown and a cancel each leave an event with reason Shutdown.")
	ShutdownTimes  = define("shutdown-times", "A shutdown's start and end are served as metrics after the next boot.")
	StaysDown      = define("stays-down", "A terminal pod does not run again after the next boot.")
	Runs           = define("runs", "A pod that is due to run does.")
	NoFalseReason  = define("no-false-reason", "A power cut with no signal sets no shutdown reason.")
	Replaced       = define("replaced", "A controller replaces a pod that shutdown ended.")
	JobBudget      = define("job-budget", "A shutdown does not spend the backoff limit of a Job that ignores disruptions.")
	NoDeadEndpoint = define("no-dead-endpoint", "No terminal pod's address stays in an EndpointSlice.")
	NoRejectLoop   = define("no-reject-loop", "A DaemonSet does not keep making pods for a node that rejects them.")
)

// Checks of what shutdown breaks next door.
var (
	OneLeader     = define("one-leader", "No two running pods lead at once.")
	Takeover      = define("takeover", "A standby takes the lock of a holder that has ended.")
	OwnsLock      = define("owns-lock", "The pod that leads is the one that the lock names, by UID.")
	ReadyzAtOnce  = define("readyz", "`/readyz` fails on its shutdown check as soon as SIGTERM arrives.")
	ServesDelay   = define("serves-delay", "`/livez` and requests succeed for the whole shutdown delay.")
	InFlight      = define("in-flight", "A request in flight finishes.")
	RetryAfter    = define("retry-after", "A late request gets 429 and Retry-After.")
	WatchesEnd    = define("watches-end", "Watches end cleanly within their grace period.")
	NoRequestLost = define("no-request-lost", "Behind a load balancer, stopping one API server loses no request.")
	ExitsInTime   = define("exits-in-time", "Every container of the user's workload exits before it is killed.")
)
