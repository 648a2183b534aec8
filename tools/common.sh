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
