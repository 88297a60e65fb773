#!/bin/sh
# Writes the root file system that proofrun is built and proven in to $OUT: Rust, a C compiler, git and a few tools, on
# glibc 2.28. The packages are conda-forge's, which keeps every build, so the same bytes come out on any day.
# It needs micromamba and GNU tar, on x86-64 Linux.
set -eu
packages=$(cd "$(dirname "$0")" && pwd)/rust-packages.txt

if ! command -v micromamba >/dev/null; then
    echo "micromamba is not installed; install it, or use: nix run .#e2e" >&2
    exit 1
fi

umask 022
root=$(mktemp -d "$OUT.XXXXXX")
trap 'rm -rf "$root"' EXIT
micromamba create --quiet --yes --no-rc --no-deps --override-channels --channel conda-forge --file "$packages" \
    --prefix "$root/usr" --relocate-prefix /usr --always-copy
cd "$root"
# conda-meta records the time and the place of the installation.
rm -rf usr/conda-meta usr/share/doc usr/share/info usr/share/locale usr/share/man usr/man

system=x86_64-conda-linux-gnu/sysroot
# Large, and never used.
rm -f usr/$system/usr/lib64/locale/locale-archive.tmpl usr/bin/rust-analyzer \
    usr/libexec/gcc/*/*/cc1obj* usr/libexec/gcc/*/*/lto1 usr/lib/gcc/*/*/lib*san.a

# The compiler's own C library serves as the system's.
ln -s "usr/$system/lib64" lib64
ln -s usr/bin bin
ln -sf ../../../lib/libgcc_s.so.1 ../../../lib/libz.so.1 "usr/$system/lib64"
ln -sf ../../../libLLVM.so.22.1-rust-1.95.0-stable usr/lib/rustlib/x86_64-unknown-linux-gnu/lib
ln -s bash usr/bin/sh
ln -s x86_64-conda-linux-gnu-ar usr/bin/ar
ln -s "../$system/usr/bin/ldd" usr/bin/ldd
mkdir -p usr/lib/locale
cp -R "usr/$system/usr/lib/locale/C.utf8" usr/lib/locale

LC_ALL=C tar --create --format=gnu --sort=name --hard-dereference --mtime=@0 --owner=0 --group=0 --numeric-owner \
    --mode=u=rwX,go=rX --file "$OUT" -- *
