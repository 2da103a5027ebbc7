#!/bin/bash
# Makes a fresh Debian 13 root, copies the checkout and the corpus into it, and runs inside.sh there.
# All mounts are made in private namespaces, so they end with their processes.
set -euo pipefail
cd "$(dirname "$0")/../.."

if [ "$(id -u)" -ne 0 ]; then
	exec sudo --preserve-env=ITRACE_CORPUS,DEBIAN_MIRROR,TMPDIR,http_proxy,https_proxy,no_proxy \
		tests/debian13/run.sh
fi

# Where apt gets this machine's own release from.
configured_mirror() {
	local release
	release=$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)
	# shellcheck disable=SC2016 # apt expands these
	apt-get indextargets --no-release-info --format '$(REPO_URI)' "Release: $release" \
		'Component: main' | sed -n 1p
}

export_proxies() {
	local scheme proxy
	for scheme in http https; do
		proxy=$(apt-config dump --no-empty --format '%v%n' "Acquire::$scheme::Proxy" | grep -m1 :// ||
			true)
		[ -z "$proxy" ] || export "${scheme}_proxy=$proxy"
	done
}

bootstrap() {
	# The root is thrown away, so nothing in it needs to reach the disk, and it starts no service.
	mkdir -p "$root/etc/dpkg/dpkg.cfg.d"
	echo force-unsafe-io >"$root/etc/dpkg/dpkg.cfg.d/unsafe-io"
	if ! unshare --mount debootstrap --variant=minbase --include=make trixie "$root" "$mirror" \
		>"$work/log" 2>&1; then
		cat "$work/log" >&2
		return 1
	fi
	printf '#!/bin/sh\nexit 101\n' >"$root/usr/sbin/policy-rc.d"
	chmod +x "$root/usr/sbin/policy-rc.d"
	cp /etc/hosts "$root/etc"
}

copy_sources() {
	mkdir "$root/itrace"
	git -c safe.directory="$PWD" ls-files -z --cached --others --exclude-standard |
		tar -c --null --ignore-failed-read -T - | tar -x --no-same-owner -C "$root/itrace"
	if [ -n "${ITRACE_CORPUS-}" ]; then
		cp -rL "$ITRACE_CORPUS" "$root/corpus"
	fi
}

# After a mere chroot, the kernel would refuse the user namespaces that some tests make.
enter() {
	# shellcheck disable=SC2016 # the inner shell expands these
	unshare --mount sh -ec '
		mount --bind "$0" "$0"
		cd "$0"
		for folder in dev proc sys; do mount --rbind /$folder $folder; done
		pivot_root . mnt
		umount --lazy /mnt
		cd /itrace
		exec "$@"' "$root" \
		env -i HOME=/root PATH=/usr/sbin:/usr/bin LANG=C.UTF-8 \
		${ITRACE_CORPUS:+ITRACE_CORPUS=/corpus} ${http_proxy:+"http_proxy=$http_proxy"} \
		${https_proxy:+"https_proxy=$https_proxy"} ${no_proxy:+"no_proxy=$no_proxy"} "$@"
}

mirror=${DEBIAN_MIRROR:-$(configured_mirror)}
if [ -z "$mirror" ]; then
	echo "test-debian13: apt's sources name no Debian mirror; set DEBIAN_MIRROR" >&2
	exit 1
fi
export_proxies

work=$(mktemp -d "${TMPDIR:-/var/tmp}/itrace-debian13.XXXXXX")
trap 'rm -rf --one-file-system "$work"' EXIT
trap 'exit 130' INT TERM
root=$work/root
umask 022

echo "== debootstrap"
bootstrap
copy_sources
enter tests/debian13/inside.sh
echo "== passed on Debian 13 in $SECONDS s"
