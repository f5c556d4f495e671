#!/usr/bin/env bash
# Unpack Debian's aarch64 Python, with LiteRT and NumPy, into .arm/.
set -euo pipefail
cd "$(dirname "$0")/../../.."

root=$PWD/.arm
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
rm -rf "$root"
mkdir -p "$root/proc" "$scratch/lists/partial" "$scratch/archives/partial"

# With lists of its own and nothing installed, apt fetches every dependency and changes nothing here.
touch "$scratch/status"
apt=(
  apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o APT::Sandbox::User="$(id -un)"
  -o Dir::State::Lists="$scratch/lists" -o Dir::State::status="$scratch/status" -o Dir::Cache="$scratch"
)
"${apt[@]}" update
"${apt[@]}" install -y --download-only --no-install-recommends python3-minimal libpython3-stdlib libstdc++6
for package in "$scratch"/archives/*.deb; do dpkg-deb --extract "$package" "$root"; done
[ -e "$root/lib" ] || ln -s usr/lib "$root/lib"

python=$(readlink "$root/usr/bin/python3")
python3 -m pip install --quiet --no-deps --no-compile --only-binary :all: \
  --platform manylinux_2_27_aarch64 --python-version "${python#python}" \
  --target "$root/usr/lib/python3/dist-packages" \
  $(grep -E '^(ai-edge-litert|numpy)==' requirements-dev.txt)

# LiteRT picks its kernels by this file, and qemu would show it the x86 one.
cat > "$root/proc/cpuinfo" <<CPU
processor	: 0
Features	: fp asimd
CPU implementer	: 0x41
CPU architecture: 8
CPU variant	: 0x0
CPU part	: 0xd03
CPU revision	: 4
CPU
