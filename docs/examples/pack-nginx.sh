#!/usr/bin/env bash
# pack-nginx.sh ARCHIVE: packs Debian's nginx and a shell as localhost/nginx:debian, in the form of `docker save`.
# It downloads one package with apt, and installs nothing.
set -euo pipefail
archive=$(realpath "$1")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

apt-get -qq -o APT::Sandbox::User="$(id -un)" download nginx
dpkg-deb --extract nginx_*.deb root
mkdir -p root/{run,etc,var/lib/nginx,var/log/nginx}
echo 'root:x:0:0::/:/bin/sh' >root/etc/passwd
echo 'root:x:0:' >root/etc/group
ldd root/usr/sbin/nginx /bin/sh | grep -Eo '\s/\S+' | sort -u | xargs cp --dereference --parents --target-directory=root /bin/sh

tar --owner=0 --group=0 -cf layer.tar -C root .
cat >config.json <<JSON
{"os": "linux", "architecture": "$(dpkg --print-architecture)", "config": {"Env": ["PATH=/usr/sbin:/bin"]},
 "rootfs": {"type": "layers", "diff_ids": ["sha256:$(sha256sum <layer.tar | cut -d' ' -f1)"]}}
JSON
echo '[{"Config": "config.json", "RepoTags": ["localhost/nginx:debian"], "Layers": ["layer.tar"]}]' >manifest.json
tar -cf "$archive" manifest.json config.json layer.tar
