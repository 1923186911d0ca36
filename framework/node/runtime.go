package node

import (
	"context"
	"errors"
	"fmt"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/nodeshutdowne2e/node-shutdown-e2e/framework/layout"
	"github.com/nodeshutdowne2e/node-shutdown-e2e/framework/workload"
)

const runtimeSocket = "/run/containerd/containerd.sock"

func (n *Node) runtimeFiles() map[string][]byte {
	return map[string][]byte{
		"/etc/containerd/config.toml": filledAsset("containerd.toml", map[string]string{"Pause": workload.WitnessImage, "BinDir": layout.BinDir}),
		"/etc/cni/net.d/pods.conflist": fmt.Appendf(nil, `{"cniVersion": "0.4.0", "name": "pods", "plugins": [{"type": "ptp",
  "ipam": {"type": "host-local", "subnet": %q, "routes": [{"dst": "0.0.0.0/0"}]}}]}`, layout.PodRange(n.slot.Index)),
	}
}

// withCRI calls use on a new connection, which spares a wait for gRPC's back-off.
func (b *boot) withCRI(use func(*grpc.ClientConn) error) error {
	conn, err := grpc.NewClient("unix://"+b.box.Path(runtimeSocket), grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		return err
	}
	defer conn.Close()
	return use(conn)
}

func (b *boot) startRuntime(ctx context.Context) error {
	containerd, err := b.agent.Spawn(b.command("containerd", layout.Containerd.Path()))
	if err != nil {
		return err
	}
	hasWitness := func(ctx context.Context) (found bool, err error) {
		err = b.withCRI(func(conn *grpc.ClientConn) error {
			status, err := cri.NewImageServiceClient(conn).ImageStatus(ctx,
				&cri.ImageStatusRequest{Image: &cri.ImageSpec{Image: workload.WitnessImage}})
			found = status.GetImage() != nil
			return err
		})
		return found, err
	}
	err = containerd.Await(ctx, pollEvery, func(ctx context.Context) error {
		_, err := hasWitness(ctx)
		return err
	})
	if err != nil || b.node.boots > 1 {
		return err
	}
	var steps [][]string
	if b.node.opt.userImages {
		steps = append(steps, []string{"import", "--local", layout.UserImages})
		for alias, name := range b.node.env.Settings.ImageAliases {
			steps = append(steps, []string{"tag", "--local", "--force", name, alias})
		}
	}
	for _, step := range append(steps, []string{"import", "--local", layout.WitnessImage}) {
		if err := b.agent.Run(ctx, b.command("ctr", append([]string{layout.Ctr.Path(), "--namespace=k8s.io", "images"}, step...)...)); err != nil {
			return err
		}
	}
	// CRI hears of imports in order, a moment later.
	return containerd.Await(ctx, pollEvery, func(ctx context.Context) error {
		found, err := hasWitness(ctx)
		if err == nil && !found {
			return errors.New("the witness image is not loaded")
		}
		return err
	})
}
