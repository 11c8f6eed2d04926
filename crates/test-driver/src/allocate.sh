#!/bin/sh
# allocate MIB [BUSY]: the calling process now holds so many MiB of its first visible card, and keeps
# it so many percent busy. If that does not fit, it holds nothing new, and the status is 1.
card=${CUDA_VISIBLE_DEVICES%%,*} bytes=$(($1 << 20))
cd "$HETSCHED_TEST_NVML" || exit 2
case $card in
    GPU-*) ;;
    *) # The bus order is the reverse of the driver's.
        [ "${CUDA_DEVICE_ORDER:-}" = PCI_BUS_ID ] && card=$(($(sed -n '1s/^cards //p' machine) - 1 - card))
        byte=$(printf %x $((0xa0 + card)))
        card=$(echo GPU-xxxx-xx-xx-xx-xxxxxx | sed "s/x/$byte/g") ;;
esac
free=$(sed -n 's/^memory //p' machine)
for file in processes/*; do
    pid=${file#*/}
    if [ "$pid" != "$PPID" ] && [ -e "/proc/$pid/exe" ] && read -r where held _ < "$file"; then
        [ "$where" = "$card" ] && free=$((free - held))
    fi
done
if [ "$bytes" -gt "$free" ]; then
    echo "CUDA out of memory" >&2
    exit 1
fi
echo "$card $bytes ${2:-10}" > "new-$PPID" && mv "new-$PPID" "processes/$PPID"
