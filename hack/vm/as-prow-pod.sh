#!/usr/bin/env bash
# as-prow-pod.sh COMMAND...: runs a command as a privileged pod would: on an overlay root, with no systemd
# in sight, and beside another process in its cgroup. It fails if that cgroup is left changed. It runs in the guest, as root.
set -euo pipefail

if [[ -z ${POD_CGROUP:-} ]]; then
  POD_CGROUP=/sys/fs/cgroup/system.slice/pod.scope exec systemd-run --quiet --scope --unit=pod --property=Delegate=yes "$0" "$@"
elif (($$ != 1)); then
  mkdir "$POD_CGROUP"/{shim,container}
  echo $$ >"$POD_CGROUP/shim/cgroup.procs"
  sed -E 's/\w+/+&/g' "$POD_CGROUP/cgroup.controllers" >"$POD_CGROUP/cgroup.subtree_control"
  exec unshare --mount --pid --net --uts --ipc --fork "$0" "$@"
fi

cgroup=$POD_CGROUP/container from=$PWD
echo $$ >"$cgroup/cgroup.procs"
mount -t tmpfs tmpfs /mnt
mkdir /mnt/{upper,work,root}
mount -t overlay overlay -o lowerdir=/,upperdir=/mnt/upper,workdir=/mnt/work /mnt/root
mount -t proc proc /mnt/root/proc
for dir in /sys /dev "$from"; do mount --rbind "$dir" "/mnt/root$dir"; done
cd /mnt/root
pivot_root . mnt
umount --lazy /mnt
cd "$from"

sleep infinity &
neighbour=$!
state() { cat "/proc/$neighbour/cgroup" /proc/1/cgroup "$cgroup/cgroup.subtree_control" && find "$cgroup" -type d; }
before=$(state)
"$@"
diff <(echo "$before") <(state)
