#!/usr/bin/env bash
# junit-error.sh MESSAGE: leaves JUnit in $ARTIFACTS for a failure that comes before any of the suite is built.
set -euo pipefail
message=$(sed 's/&/\&amp;/g; s/</\&lt;/g; s/"/\&quot;/g' <<<"$1")
mkdir -p "$ARTIFACTS"
cat >"$ARTIFACTS/junit_01.xml" <<XML
<?xml version="1.0" encoding="UTF-8"?>
<testsuites tests="1" errors="1">
 <testsuite name="node-shutdown-e2e" tests="1" errors="1">
  <testcase name="[sig-node] Run sets up and runs to its end" classname="node-shutdown-e2e">
   <error message="$message" type="not judged">$message</error>
  </testcase>
 </testsuite>
</testsuites>
XML
