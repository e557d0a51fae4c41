# What the scripts beside this file share. Sourced, with ROOT set to the checkout.
# shellcheck shell=bash

say() {
	printf '%s: %s\n' "${0##*/}" "$*" >&2
}

as_root() {
	if [ "$(id -u)" = 0 ]; then
		"$@"
	elif command -v sudo >/dev/null; then
		sudo "$@"
	else
		say "'$1' needs root, and there is no sudo"
		return 1
	fi
}

# Run a command, and show its output only if it fails.
quietly() {
	local output
	output=$("$@" 2>&1) || {
		printf '%s\n' "$output" >&2
		return 1
	}
}

ASIDE=()

# aside COMMAND...: start it on whatever CPU time the rest of the script leaves. rejoin waits for
# all of them, and fails if one has; so does the script's end.
aside() {
	(
		renice -n 19 -p "$BASHPID" >/dev/null
		output=$(mktemp)
		exec 3>&2
		trap 'cat "$output" >&3; rm -f "$output"' EXIT
		"$@" >"$output" 2>&1
	) &
	ASIDE+=($!)
	trap rejoin EXIT
}

rejoin() {
	local job status=0

	for job in "${ASIDE[@]}"; do
		wait "$job" || status=1
	done
	ASIDE=()
	[ $status = 0 ] || exit 1
}

# install_packages GROUP...: install what is missing from these groups of packages.txt.
install_packages() {
	local package missing=()

	# Elsewhere than on Debian, configure names what it lacks.
	command -v dpkg-query >/dev/null || return 0
	while read -r package; do
		[ "$(dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null | sort -u)" = \
			installed ] || missing+=("$package")
	done < <(awk -v groups=" $* " '
		/^\[/ { wanted = index(groups, " " substr($1, 2, length($1) - 2) " "); next }
		wanted && NF && !/^#/' "$ROOT/packages.txt")
	[ ${#missing[@]} != 0 ] || return 0
	say "installing ${missing[*]}"
	quietly as_root apt-get update
	quietly as_root env DEBIAN_FRONTEND=noninteractive \
		apt-get install -y --no-install-recommends "${missing[@]}"
}

# Install what package-lock.json lists into build/node/node_modules.
install_node_packages() {
	local dir=$ROOT/build/node

	! cmp -s "$ROOT/package-lock.json" "$dir/installed.json" || return 0
	# Other builds of Node.js than Debian's come with it.
	command -v npm >/dev/null || install_packages npm
	say "installing the packages of package.json"
	mkdir -p "$dir"
	cp "$ROOT/package.json" "$ROOT/package-lock.json" "$dir"
	(cd "$dir" && quietly npm ci --ignore-scripts --no-audit --no-fund)
	cp "$ROOT/package-lock.json" "$dir/installed.json"
}

# build NAME [CONFIGURE_ARGUMENT...]: build the commands into build/NAME/bin.
build() {
	local dir=$ROOT/build/$1
	shift

	say "building in ${dir#"$ROOT"/}"
	[ -x "$ROOT/configure" ] || quietly autoreconf -i "$ROOT"
	if [ -f "$ROOT/config.status" ]; then
		say "cleaning up the build in the checkout itself, which rules out any other"
		quietly make -C "$ROOT" distclean
	fi
	mkdir -p "$dir"
	# Again after packages have come, since configure looks for those of the tests too.
	if [ ! -f "$dir/Makefile" ] || [ /var/lib/dpkg/status -nt "$dir/config.log" ]; then
		(cd "$dir" && quietly ../../configure "$@")
	fi
	quietly make -C "$dir" -j"$(nproc)"
}
