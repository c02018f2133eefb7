#!/usr/bin/env bash
# Builds for 64-bit Arm on an x86-64 Debian machine, and runs the kernel tests and the demo under QEMU.
#
#   apt-get install gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user
#   rustup target add aarch64-unknown-linux-gnu
#   scripts/arm.sh
#
# Without rustup, take rust and rust-std-aarch64-unknown-linux-gnu of one version from conda-forge, and put them first on PATH.
set -euo pipefail
cd "$(dirname "$0")/.."

export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-linux-gnu-gcc
export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER="qemu-aarch64 -L /usr/aarch64-linux-gnu"
export CC_aarch64_unknown_linux_gnu=aarch64-linux-gnu-gcc
if [[ $(rustc --version) == "rustc 1.94."* ]]; then
    # A dependency uses this macro, which is stable only from 1.95 on.
    export RUSTC_BOOTSTRAP=1 CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUSTFLAGS="-Zcrate-attr=feature(cfg_select)"
fi
# Our own code is optimised, as the kernel tests must be. The libraries are not, which saves most of the build.
options=(--release --locked --ignore-rust-version --no-default-features --target aarch64-unknown-linux-gnu
    --config 'profile.release.package."*".opt-level=0' --config profile.release.lto=false)

cargo test "${options[@]}" --lib kernel
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cargo build "${options[@]}"
binary=$(realpath "${CARGO_TARGET_DIR:-target}/aarch64-unknown-linux-gnu/release/ridge-stream")
cd "$work"
$CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER "$binary" demo --rows 20000
