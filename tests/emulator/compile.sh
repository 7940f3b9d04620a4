#!/bin/sh
# Usage: compile.sh EMULATOR [FLAG...] ARCHITECTURE < KERNEL.cu > KERNEL.so
# The emulator's NVRTC. $FUSEPLAN_EMULATOR_EDIT is a script for sed, with which a test plants a
# fault. The folder $FUSEPLAN_EMULATOR_KEEP, if there is one, gets each source.
set -eu
exec 2>&1
unset LD_PRELOAD
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
emulator=$1 flags=
for flag; do
    case $flag in --gpu-architecture=* | "$emulator") ;; *) flags="$flags $flag" ;; esac
done

sed "${FUSEPLAN_EMULATOR_EDIT:-}" >"$work/kernel.cu"
[ -z "${FUSEPLAN_EMULATOR_KEEP:-}" ] ||
    cp "$work/kernel.cu" "$FUSEPLAN_EMULATOR_KEEP/$(cksum <"$work/kernel.cu" | cut -d' ' -f1).cu"
export_line=$(sed -n 's/^extern "C" __global__.* \(fuseplan\w*\)($/EXPORT_TO_EMULATOR(\1)/p' "$work/kernel.cu")
echo "$export_line" >>"$work/kernel.cu"
# shellcheck disable=SC2086
g++ -std=c++17 -w -pipe -shared -fPIC -nostdlib -fno-exceptions -fno-strict-aliasing \
    -ffp-contract=off $flags -include "$(dirname "$0")/kernel.cuh" -x c++ "$work/kernel.cu" \
    -x none "$emulator" -o "$work/kernel.so"
cat "$work/kernel.so"
