package e2enode

import (
	"context"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	. "github.com/nodeshutdowne2e/node-shutdown-e2e/framework"
	"github.com/nodeshutdowne2e/node-shutdown-e2e/framework/contract"
	"github.com/nodeshutdowne2e/node-shutdown-e2e/framework/node"
	"github.com/nodeshutdowne2e/node-shutdown-e2e/framework/workload"
)

var _ = Area("Workloads", AllOf(GracefulShutdown, NeedsControllers), func(f *Framework) {
	periods := func() node.Option { return node.GracePeriods(Seconds(8), Seconds(4)) }

	It("replaces a Deployment's pod on another node", Long, func(ctx SpecContext) {
		n := f.Boot(ctx, periods())
		web := workload.ExitsAfter("web", 0)
		f.CreateDeployment(ctx, web)
		f.AwaitMadeFrom(ctx, n, web)
		other := f.Boot(ctx, periods())

		f.Signal(ctx, n).Within(ctx, 2*Tolerance().Patience, contract.RunPodOf(web, other.Name))
	})

	expectBackAfterBoot := func(ctx context.Context, create func(context.Context, workload.Pod)) {
		GinkgoHelper()
		n := f.Boot(ctx, periods())
		clean, failing := workload.ExitsAfter("clean", Seconds(1)).ExitCode(0), workload.ExitsAfter("failing", 0)
		create(ctx, clean)
		create(ctx, failing)
		first := contract.Group(f.AwaitMadeFrom(ctx, n, clean), f.AwaitMadeFrom(ctx, n, failing))
		Expect(f.Shutdown(ctx, n)).To(Keep(contract.LetFinish(first)))
		n.CutPower()

		f.BootAgain(ctx, n).Within(ctx, 2*Tolerance().Patience, contract.RunPodOf(clean, n.Name), contract.RunPodOf(failing, n.Name))
	}

	It("runs StatefulSet pods again after the next boot, however they ended", Longest, Issue(118310), func(ctx SpecContext) {
		expectBackAfterBoot(ctx, f.CreateStatefulSet)
	})

	It("runs DaemonSet pods again after the next boot, however they ended", Longest, Issue(117018), func(ctx SpecContext) {
		expectBackAfterBoot(ctx, f.CreateDaemonSet)
	})

	It("spends none of the backoff limit of a Job that ignores disruptions", Long, Since(26), SinceAPIServer(26), func(ctx SpecContext) {
		n := f.Boot(ctx, periods())
		work := workload.ExitsAfter("work", 0).Edit(func(p *v1.Pod) { p.Spec.RestartPolicy = v1.RestartPolicyNever })
		jobs := f.Client.BatchV1().Jobs(f.Namespace)
		_, err := jobs.Create(ctx, &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Name: work.Name()}, Spec: batchv1.JobSpec{
			Template: f.Template(work), BackoffLimit: new(int32(0)),
			PodFailurePolicy: &batchv1.PodFailurePolicy{Rules: []batchv1.PodFailurePolicyRule{{
				Action:          batchv1.PodFailurePolicyActionIgnore,
				OnPodConditions: []batchv1.PodFailurePolicyOnPodConditionsPattern{{Type: v1.DisruptionTarget, Status: v1.ConditionTrue}},
			}}},
		}}, metav1.CreateOptions{})
		f.Must(err, "creating the Job")
		pod := f.AwaitMadeFrom(ctx, n, work)

		Expect(f.Shutdown(ctx, n)).To(Keep(contract.LetFinish(pod)))

		// The controller takes its finalizer off a pod once it has counted it.
		f.Promise(contract.JobBudget).Eventually(func() (*v1.Pod, error) {
			return f.Client.CoreV1().Pods(f.Namespace).Get(ctx, pod[0], metav1.GetOptions{})
		}).Should(HaveField("Finalizers", BeEmpty()), "the Job never took account of its ended pod")
		job, err := jobs.Get(ctx, work.Name(), metav1.GetOptions{})
		f.Must(err, "reading the Job")
		failures := int(job.Status.Failed) + len(job.Status.UncountedTerminatedPods.Failed)
		f.Promise(contract.JobBudget).Expect(failures).To(BeZero(), "the Job counted the shutdown against its backoff limit")
	})

	It("drops an ended pod's address from its EndpointSlice", Long, SinceAPIServer(21), Issue(109414), func(ctx SpecContext) {
		n := f.Boot(ctx, periods())
		web := workload.ExitsAfter("web", 0).OwnNetwork()
		_, err := f.Client.CoreV1().Services(f.Namespace).Create(ctx, &v1.Service{
			ObjectMeta: metav1.ObjectMeta{Name: web.Name()},
			Spec:       v1.ServiceSpec{Selector: web.Selector().MatchLabels, Ports: []v1.ServicePort{{Port: workload.Port}}},
		}, metav1.CreateOptions{})
		f.Must(err, "creating the Service")
		f.Run(ctx, n, web)
		addresses := func() (all []string, err error) {
			slices, err := f.Client.DiscoveryV1().EndpointSlices(f.Namespace).List(ctx, metav1.ListOptions{})
			for _, slice := range slices.Items {
				for _, endpoint := range slice.Endpoints {
					all = append(all, endpoint.Addresses...)
				}
			}
			return all, err
		}
		f.Promise(contract.Runs).Eventually(addresses).Should(HaveLen(1), "the Ready pod never became an endpoint")

		f.Shutdown(ctx, n)

		f.Promise(contract.NoDeadEndpoint).Eventually(addresses).Should(BeEmpty(), "the ended pod's address is still in its EndpointSlice")
	})
})
