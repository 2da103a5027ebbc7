#!/bin/sh
# The guest's first process. Each line from the host is a time limit and a script in base64. The
# answer is a line with its exit status and a size, then a tar of that size with its files.
set -e
export PATH=/bin
/bin/busybox --install -s /bin
mount -t proc proc /proc
mount -t sysfs sysfs /sys
# The programs may be in /dev/shm too.
mkdir /.guest/shm
mount -o bind /dev/shm /.guest/shm
mount -t devtmpfs devtmpfs /dev
mkdir /dev/shm
mount -o move /.guest/shm /dev/shm
mount -t tracefs tracefs /sys/kernel/tracing
ln -s /proc/self/fd /dev/fd
chmod 1777 /tmp
# Kernels differ in which of these are built in, and in the order that the first two need.
for module in virtio_ring virtio virtio_ring virtio_pci_modern_dev virtio_pci_legacy_dev virtio_pci \
	virtio_console loop; do
	[ ! -e /.guest/modules/$module.ko ] || [ -e /sys/module/$module ] ||
		insmod /.guest/modules/$module.ko || true
done
# The speller must be able to keep a CPU.
echo -1 >/proc/sys/kernel/sched_rt_runtime_us
# Emulated interrupts are slow, and the kernel would answer by lowering the highest sample rate.
echo 0 >/proc/sys/kernel/perf_cpu_time_max_percent

until [ -e /dev/vport0p1 ]; do
	sleep 0.05
done
exec 3<>/dev/vport0p1
echo ready >&3
cd /.guest
while read -r seconds script <&3; do
	rm -rf work homes
	mkdir -m 777 work homes homes/root homes/user
	echo "$script" | base64 -d >script
	status=0
	(cd work && HOME=/.guest/homes/root timeout -s KILL "$seconds" sh -e ../script >stdout 2>stderr) \
		</dev/null 3>&- || status=$?
	# Ends whatever the script left running.
	kill -KILL -1 2>/dev/null || true
	tar -cf work.tar -C work .
	echo "$status $(stat -c %s work.tar)" >&3
	cat work.tar >&3
done
poweroff -f
