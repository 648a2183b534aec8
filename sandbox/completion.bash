# shellcheck shell=bash
# Completion for hutch. Commands, options and names all come from hutch itself.

# Adds the words on standard input that start with what has been typed.
_hutch_offer() {
	local word

	while read -r word; do
		[[ $word == "$cur"* ]] && COMPREPLY+=("$word")
	done
}

# The first or the second words of the commands that the help lists.
_hutch_commands() {
	"$hutch" ${1:+"$1"} --help | sed -nE "s/^  ${1:+$1 }([a-z]+).*/\1/p" | sort -u
}

# What the command's operand of this index is, as its usage line has it.
_hutch_operand_kind() {
	local kinds

	read -ra kinds <<<"$(sed -n '1s/.*\[OPTION\.\.\.\]//p' <<<"$help")"
	((${#kinds[@]} > 0)) || return
	[[ ${kinds[-1]} == *... ]] && (($1 >= ${#kinds[@]})) && set -- -1
	echo "${kinds[$1]%...}"
}

_hutch_offer_kind() {
	case $1 in
	NAME) _hutch_offer < <("$hutch" ls --quiet) ;;
	SNAPSHOT) _hutch_offer < <("$hutch" snapshots ls --quiet) ;;
	IMAGE) _hutch_offer < <("$hutch" image ls --quiet) ;;
	*) compopt -o default ;;
	esac
}

# What an option's value is; nothing for a switch.
_hutch_value_kind() {
	sed -nE "s/^  ($1, --[a-z-]+|(-., |    )$1) ([A-Z][^ ]*).*/\3/p" <<<"$help"
}

_hutch() {
	local cur words cword hutch=$1 help kind at=2 operands=0

	_init_completion -n =: || return
	if ((cword == 1)); then
		_hutch_offer < <(_hutch_commands)
		return
	fi
	help=$("$hutch" "${words[1]}" --help 2>/dev/null) || return
	if [[ $help == "Usage: hutch COMMAND"* ]]; then
		if ((cword == 2)); then
			_hutch_offer < <(_hutch_commands "${words[1]}")
			return
		fi
		help=$("$hutch" "${words[@]:1:2}" --help 2>/dev/null) || return
		at=3
	fi

	for (( ; at < cword; at++)); do
		if [[ ${words[at]} == -- ]]; then
			return
		elif [[ ${words[at]} != -* ]]; then
			((++operands))
		elif [[ ${words[at]} =~ ^[a-z-]+$ ]] && kind=$(_hutch_value_kind "${words[at]}") &&
			[[ -n $kind ]] && ((++at == cword)); then
			[[ ${words[at - 1]} == --name ]] || _hutch_offer_kind "$kind"
			__ltrim_colon_completions "$cur"
			return
		fi
	done
	if [[ $cur == -* ]]; then
		_hutch_offer < <(sed -nE 's/^  (-., |    )(--[a-z-]+).*/\2/p' <<<"$help")
	else
		_hutch_offer_kind "$(_hutch_operand_kind "$operands")"
		__ltrim_colon_completions "$cur"
	fi
}

complete -F _hutch hutch
