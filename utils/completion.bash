# Completion for all of Opsight's commands. The options come from each one's --help.
# shellcheck shell=bash

_opsight() {
	local word=${COMP_WORDS[COMP_CWORD]}

	COMPREPLY=()
	[[ $word == -* ]] || return 0
	mapfile -t COMPREPLY < <(compgen -W "$("$1" --help 2>/dev/null |
		sed -nE 's/^ {2,6}(-., )?(--[a-z0-9-]+=?).*/\2/p')" -- "$word")
	[[ ${COMPREPLY[*]} != *= ]] || compopt -o nospace 2>/dev/null
	return 0
}

# Each command has this file under its own name.
complete -o default -F _opsight "${BASH_SOURCE[0]##*/}"
