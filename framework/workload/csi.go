package workload

import (
	"context"
	"errors"
	"net"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc"
	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	registration "k8s.io/kubelet/pkg/apis/pluginregistration/v1"
)

const (
	csiName   = "slow.csi.example"
	csiSocket = "/var/lib/kubelet/plugins_registry/slow.sock"
)

// CSIVolume adds an inline volume of the CSI driver, which takes d to unmount.
func (p Pod) CSIVolume(d time.Duration) Pod {
	return p.withVolume(v1.Volume{Name: "data", VolumeSource: v1.VolumeSource{CSI: &v1.CSIVolumeSource{
		Driver: csiName, VolumeAttributes: map[string]string{"pod": p.Name(), "unmount": d.String()},
	}}}, "/data")
}

// CSIDriverObject declares the driver to the API server.
func CSIDriverObject() *storagev1.CSIDriver {
	return &storagev1.CSIDriver{ObjectMeta: metav1.ObjectMeta{Name: csiName}, Spec: storagev1.CSIDriverSpec{
		AttachRequired:       new(false),
		VolumeLifecycleModes: []storagev1.VolumeLifecycleMode{storagev1.VolumeLifecycleEphemeral},
	}}
}

// CSIDriver serves inline volumes that hold nothing and are slow to unmount.
type CSIDriver struct {
	csi.UnimplementedNodeServer
	registration.UnimplementedRegistrationServer

	// Registered is closed once the kubelet has accepted the driver.
	Registered chan struct{}

	root       string
	unmounted  func(pod string)
	server     *grpc.Server
	volumes    sync.Map // ID to attributes
	registered sync.Once
}

// ServeCSI starts the driver for the node whose files are at root.
func ServeCSI(ctx context.Context, root string, unmounted func(pod string)) (*CSIDriver, error) {
	if err := os.MkdirAll(filepath.Dir(root+csiSocket), 0o755); err != nil {
		return nil, err
	}
	l, err := new(net.ListenConfig).Listen(ctx, "unix", root+csiSocket)
	if err != nil {
		return nil, err
	}
	d := &CSIDriver{Registered: make(chan struct{}), root: root, unmounted: unmounted, server: grpc.NewServer()}
	csi.RegisterNodeServer(d.server, d)
	registration.RegisterRegistrationServer(d.server, d)
	go func() { _ = d.server.Serve(l) }() // returns when stopped
	return d, nil
}

// Stop ends the driver, and any call that hangs in it.
func (d *CSIDriver) Stop() { d.server.Stop() }

// GetInfo introduces the driver to the kubelet.
func (*CSIDriver) GetInfo(context.Context, *registration.InfoRequest) (*registration.PluginInfo, error) {
	return &registration.PluginInfo{
		Type: registration.CSIPlugin, Name: csiName, Endpoint: csiSocket, SupportedVersions: []string{"1.0.0"},
	}, nil
}

// NotifyRegistrationStatus hears the kubelet's answer.
func (d *CSIDriver) NotifyRegistrationStatus(_ context.Context, s *registration.RegistrationStatus) (*registration.RegistrationStatusResponse, error) {
	if s.GetPluginRegistered() {
		d.registered.Do(func() { close(d.Registered) })
	}
	return &registration.RegistrationStatusResponse{}, nil
}

// NodeGetInfo names the node.
func (*CSIDriver) NodeGetInfo(context.Context, *csi.NodeGetInfoRequest) (*csi.NodeGetInfoResponse, error) {
	return &csi.NodeGetInfoResponse{NodeId: "node"}, nil
}

// NodeGetCapabilities claims none.
func (*CSIDriver) NodeGetCapabilities(context.Context, *csi.NodeGetCapabilitiesRequest) (*csi.NodeGetCapabilitiesResponse, error) {
	return &csi.NodeGetCapabilitiesResponse{}, nil
}

// NodePublishVolume makes the volume's folder.
func (d *CSIDriver) NodePublishVolume(_ context.Context, r *csi.NodePublishVolumeRequest) (*csi.NodePublishVolumeResponse, error) {
	d.volumes.Store(r.GetVolumeId(), r.GetVolumeContext())
	return &csi.NodePublishVolumeResponse{}, os.MkdirAll(d.root+r.GetTargetPath(), 0o755)
}

// NodeUnpublishVolume removes the folder, after the time that the volume asks for.
func (d *CSIDriver) NodeUnpublishVolume(ctx context.Context, r *csi.NodeUnpublishVolumeRequest) (*csi.NodeUnpublishVolumeResponse, error) {
	stored, _ := d.volumes.Load(r.GetVolumeId())
	attributes, _ := stored.(map[string]string)
	takes, err := time.ParseDuration(attributes["unmount"])
	if err != nil {
		return nil, errors.New("unknown volume " + r.GetVolumeId())
	}
	select {
	case <-time.After(takes):
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	d.unmounted(attributes["pod"])
	return &csi.NodeUnpublishVolumeResponse{}, os.RemoveAll(d.root + r.GetTargetPath())
}
