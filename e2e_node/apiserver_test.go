package e2enode

import (
	"errors"
	"io"
	"net/http"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	. "github.com/nodeshutdowne2e/node-shutdown-e2e/framework"
	"github.com/nodeshutdowne2e/node-shutdown-e2e/framework/contract"
	"github.com/nodeshutdowne2e/node-shutdown-e2e/framework/node"
	"github.com/nodeshutdowne2e/node-shutdown-e2e/framework/workload"
)

func shutdownDelay(d time.Duration) string { return "--shutdown-delay-duration=" + d.String() }

var _ = Area("APIServer", nil, func(f *Framework) {
	It("fails /readyz at once on SIGTERM, and serves out its delay", Long, NoNode, func(ctx SpecContext) {
		server := f.StartAPIServer(ctx, shutdownDelay(Seconds(3)))
		f.Probe(ctx, server.Endpoint)

		stop := server.Terminate().AwaitRefusal(ctx)

		Expect(stop).To(Keep(contract.FailReadyzAtOnce(server), contract.ServeFor(Seconds(3), server)))
	})

	It("finishes a request that is in flight", Long, NoNode, func(ctx SpecContext) {
		server := f.StartAPIServer(ctx)
		finish := f.HoldRequest(ctx, server)
		f.Probe(ctx, server.Endpoint)

		server.Terminate().AwaitRefusal(ctx)

		reply, err := finish()
		f.Promise(contract.InFlight).Expect(err).To(Succeed(), "the request in flight was cut off")
		f.Promise(contract.InFlight).Expect(reply.Code).To(Equal(http.StatusCreated), "the request in flight got: %s", reply.Body)
	})

	It("answers a late request with 429 and Retry-After", Long, NoNode, SinceAPIServer(23), func(ctx SpecContext) {
		server := f.StartAPIServer(ctx, "--shutdown-send-retry-after")
		// The server listens only for as long as it has a request to finish.
		f.HoldRequest(ctx, server)
		f.Probe(ctx, server.Endpoint)

		server.Terminate().AwaitRefusal(ctx)

		reply, err := server.Do(ctx, http.MethodGet, "/api/v1/namespaces/default", nil)
		f.Promise(contract.RetryAfter).Expect(err).To(Succeed(), "the late request got no answer")
		f.Promise(contract.RetryAfter).Expect(reply).To(And(HaveField("Code", http.StatusTooManyRequests), HaveField("Header", HaveKey("Retry-After"))),
			"the late request did not get 429 with Retry-After")
	})

	It("ends watches within their grace period", Long, NoNode, SinceAPIServer(27), func(ctx SpecContext) {
		grace := Seconds(2)
		server := f.StartAPIServer(ctx, "--shutdown-watch-termination-grace-period="+grace.String())
		watch, err := server.Open(ctx, http.MethodGet, "/api/v1/namespaces/"+f.Namespace+"/configmaps?watch=true", nil)
		f.Must(err, "opening a watch")
		defer watch.Body.Close()
		ended := make(chan error, 1)
		go func() {
			_, err := io.Copy(io.Discard, watch.Body)
			ended <- err
		}()
		f.Promise(contract.WatchesEnd).Consistently(ended, Tolerance().Early).ShouldNot(Receive(), "the watch ended before SIGTERM")

		server.Terminate()

		f.Promise(contract.WatchesEnd).Eventually(ended, grace+Tolerance().Prompt).Should(Receive(Succeed()), "the watch did not end cleanly in time")
	})

	It("loses no request behind HAProxy, given a shutdown delay", Long, NoNode, NeedsHAProxy, func(ctx SpecContext) {
		load := f.StopBehindBalancer(ctx, f.StartAPIServer(ctx, shutdownDelay(Seconds(3))))

		f.Report("%d of %d requests were lost", len(load.Lost), load.Sent)
		f.Promise(contract.NoRequestLost).Expect(load.Lost).To(BeEmpty(), "%d of %d requests were lost", len(load.Lost), load.Sent)
	})

	It("loses requests behind HAProxy with no delay, as a control", Long, NoNode, NeedsHAProxy, func(ctx SpecContext) {
		load := f.StopBehindBalancer(ctx, f.StartAPIServer(ctx))

		f.Report("%d of %d requests were lost", len(load.Lost), load.Sent)
		if len(load.Lost) == 0 {
			f.Must(errors.New("it lost none, so the load could not have shown a loss"), "running the control")
		}
	})

	It("serves as a static pod until the regular pods have stopped, then through its delay", Longest, GracefulShutdown, func(ctx SpecContext) {
		n := f.Boot(ctx, node.GracePeriods(Seconds(14), Seconds(10)))
		web := workload.ExitsAfter("web", Seconds(1))
		f.Create(ctx, n, web)
		server, endpoint := f.RunStaticAPIServer(ctx, n, shutdownDelay(Seconds(2)))
		f.AwaitReady(ctx, web)
		f.Settle(ctx, n)
		f.Probe(ctx, endpoint)

		shutdown := f.PowerOff(ctx, n)

		Expect(shutdown).To(Keep(contract.StopInOrder(web, server), contract.FailReadyzAtOnce(server), contract.ServeFor(Seconds(2), server)))
	})
})
