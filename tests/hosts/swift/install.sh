#!/usr/bin/env bash
# Put a Swift compiler and TensorFlow Lite's C library in a folder, for a Debian that has neither.
# Run it as root, with debootstrap installed. Then add FOLDER/host to the PATH.
set -euo pipefail
repository=$(cd "$(dirname "$0")/../../.." && pwd)
root=$(realpath -m "${1:?Usage: install.sh FOLDER}")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

debootstrap --variant=minbase trixie "$root"
DEBIAN_FRONTEND=noninteractive chroot "$root" apt-get install -y -qq --no-install-recommends \
  swiftlang swiftlang-dev libc6-dev libstdc++-14-dev libssl-dev git

# Only Debian's unstable suite has TensorFlow Lite. Unpacking it leaves the compiler's libraries alone.
mkdir -p "$scratch/lists/partial"
touch "$scratch/status"
sed 's/ trixie / sid /' "$root/etc/apt/sources.list" > "$scratch/sources.list"
apt=(
  apt-get -qq -o APT::Sandbox::User=root -o Dir::Cache="$scratch"
  -o Dir::Etc::SourceList="$scratch/sources.list" -o Dir::Etc::SourceParts=-
  -o Dir::State::Lists="$scratch/lists" -o Dir::State::status="$scratch/status"
)
"${apt[@]}" update
"${apt[@]}" install -y --download-only --no-install-recommends libtensorflow-lite-dev
for package in "$scratch"/archives/lib{tensorflow,absl,cpuinfo,farmhash,pthreadpool}*.deb; do
  dpkg-deb --extract "$package" "$root"
done
chroot "$root" ldconfig

# The mounts are private to one call, so deleting the folder cannot reach through them.
mkdir -p "$root/host" "$root$repository"
cat > "$root/host/swift" <<SCRIPT
#!/bin/sh
exec unshare --mount sh -ec '
  for folder in /proc /dev /tmp "$repository"; do mount --bind "\$folder" "$root\$folder"; done
  exec chroot "$root" swift "\$@"' swift "\$@"
SCRIPT
chmod +x "$root/host/swift"
