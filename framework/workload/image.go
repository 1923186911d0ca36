package workload

import (
	"archive/tar"
	"bytes"
	"errors"
	"os"
	"runtime"

	"github.com/google/go-containerregistry/pkg/name"
	registry "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// WitnessImage holds the witness, and is also the pause image of every node.
const WitnessImage = "localhost/witness:1"

// WriteWitnessImage writes the archive of WitnessImage, with the program as its entry point.
func WriteWitnessImage(archive, program string) error {
	binary, err := os.ReadFile(program)
	if err != nil {
		return err
	}
	var layer bytes.Buffer
	files := tar.NewWriter(&layer)
	if err := files.WriteHeader(&tar.Header{Name: witnessPath[1:], Mode: 0o755, Size: int64(len(binary))}); err != nil {
		return err
	}
	_, err = files.Write(binary)
	if err := errors.Join(err, files.Close()); err != nil {
		return err
	}
	image, err := mutate.ConfigFile(empty.Image, &registry.ConfigFile{
		OS: "linux", Architecture: runtime.GOARCH, RootFS: registry.RootFS{Type: "layers"},
		Config: registry.Config{Entrypoint: []string{witnessPath}},
	})
	if err != nil {
		return err
	}
	// Uncompressed, because every node unpacks it.
	if image, err = mutate.AppendLayers(image, static.NewLayer(layer.Bytes(), types.DockerUncompressedLayer)); err != nil {
		return err
	}
	ref, err := name.NewTag(WitnessImage)
	if err != nil {
		return err
	}
	return tarball.WriteToFile(archive, ref, image)
}
