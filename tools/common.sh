# shellcheck shell=bash disable=SC2034
# What ./dev and the scripts beside this file share. Standard output belongs to the user's command,
# so everything here speaks on standard error.

set -euo pipefail

top=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
cache=${HUTCH_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/hutch}

# The python3 on PATH may not be the one that sees the distribution's packages.
python=/usr/bin/python3

# A user's PATH lacks depmod, mke2fs and the like.
PATH=$PATH:/usr/sbin:/sbin

say() {
	echo "dev: $*" >&2
}

die() {
	say "$@"
	exit 1
}

# The architecture to build for, which is this host's unless ./dev was given --arch.
arch=${HUTCH_ARCH:-$(uname -m)}
case $arch in
aarch64) debian_arch=arm64 ;;
x86_64) debian_arch=amd64 ;;
*) die "hutch runs on aarch64 and x86_64, not on $arch" ;;
esac

# `cross` is what the names of the compiler and its tools start with: nothing, in a native build.
if [[ $arch == "$(uname -m)" ]]; then
	cross='' build=$top/build
else
	cross=$arch-linux-gnu- build=$top/build-$arch
fi

other_arch() {
	[[ $(uname -m) == x86_64 ]] && echo aarch64 || echo x86_64
}

# target_apt apt-get|apt-cache ARGUMENT...: for looking up and downloading packages of $arch. A
# foreign architecture has lists of its own in the cache, so the host's packages know nothing of it.
target_apt() {
	local state=$cache/apt-$arch options=(-o APT::Sandbox::User="$(id -un)")

	if [[ -n $cross ]]; then
		mkdir -p "$state"/{lists,archives}/partial
		options+=(-o APT::Architecture="$debian_arch" -o APT::Architectures="$debian_arch"
			-o Dir::State="$state" -o Dir::State::status=/dev/null -o Dir::Cache="$state"
			-o Debug::NoLocking=true)
	fi
	LC_ALL=C "$1" "${options[@]}" "${@:2}"
}

# packages_for PURPOSE...: what packages.txt lists for them, one a line.
packages_for() {
	awk -v purposes=" $* " 'NF && index(purposes, " " $1 " ") {
		for (i = 2; i <= NF; i++)
			print $i
	}' "$top/tools/packages.txt" | sort -u
}

is_static() {
	[[ $(readelf --program-headers "$1") != *INTERP* ]]
}

# cached NAME COMMAND...: unless $cache/NAME exists, has COMMAND fill the empty directory that is
# appended to its arguments, and moves that into place. An entry is therefore whole or absent, and
# checkouts that want the same one wait for each other.
cached() {
	local entry=$cache/$1
	shift

	[[ -d $entry ]] && return
	mkdir -p "$cache"
	(
		flock -n 9 || { say "waiting for another build of $entry" && flock 9; }
		[[ -d $entry ]] && exit
		rm -rf "$entry.part"
		mkdir "$entry.part"
		"$@" "$entry.part"
		mv "$entry.part" "$entry"
	) 9>"$entry.lock"
}
