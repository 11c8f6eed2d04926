#!/bin/busybox sh
# The guest's first process: it sets up the system, runs /script, and turns the machine off.
/bin/busybox mkdir -p /applets /proc /sys /dev /tmp /mnt /root /run
/bin/busybox --install -s /applets
export PATH=/usr/sbin:/usr/bin:/sbin:/bin:/applets HOME=/root
ln -sf bash /bin/sh
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t cgroup2 cgroup2 /sys/fs/cgroup
mount -t devtmpfs devtmpfs /dev
mkdir /dev/shm
mount -t tmpfs tmpfs /dev/shm
ln -s /proc/self/fd /dev/fd
for stream in 0:stdin 1:stdout 2:stderr; do ln -s "fd/${stream%:*}" "/dev/${stream#*:}"; done
echo 'root:x:0:0::/root:/bin/sh' >/etc/passwd
echo '127.0.0.1 localhost' >/etc/hosts
ip link set lo up
echo /applets/modprobe >/proc/sys/kernel/modprobe
modprobe -a virtio_pci virtio_blk loop

stty -F /dev/ttyS1 -opost
# Through a pipe, so that no program takes the port for a terminal.
{ bash /script </dev/null 2>&1; echo "script ended with $?" >/dev/console; } | cat >/dev/ttyS1
# Setting a port waits for its output to drain.
stty -F /dev/ttyS1 -opost
poweroff -f
