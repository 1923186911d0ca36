// Package e2enode holds the specs, one file for each area.
package e2enode

import (
	"testing"

	"github.com/nodeshutdowne2e/node-shutdown-e2e/framework"
)

func TestE2ENode(t *testing.T) { framework.RunSuite(t) }
