# shellcheck shell=bash
# Bash completion for itrace. Commands and options come from the program's own help.

_itrace()
{
	local program=$1 current=$2 previous=$3 command=${COMP_WORDS[1]} words

	if [[ " ${COMP_WORDS[*]:1:COMP_CWORD-1} " == *" -- "* ]]; then
		[[ $previous != -- ]] || mapfile -t COMPREPLY < <(compgen -c -- "$current")
		return
	fi
	# The shell splits --format=json into three words.
	if [[ $previous == = ]]; then
		previous=${COMP_WORDS[COMP_CWORD - 2]}
	fi
	if ((COMP_CWORD == 1)) && [[ $current == -* ]]; then
		words="--help --version"
	elif ((COMP_CWORD == 1)) || [[ $command == help ]]; then
		words=$("$program" --help | sed -n '/^Commands:/,/^$/s/^  \([a-z]*\) .*/\1/p')
	elif [[ $current == -* ]]; then
		words=$("$program" "$command" --help 2>/dev/null | grep -oE -- '--[a-z][a-z-]+')
	elif [[ $previous == --by || $previous == --to || $previous == --format ]]; then
		# The error for a wrong value lists the right ones.
		words=$("$program" "$command" "$previous" '?' 2>&1 | sed -n 's/,//g; s/.* is not one of //p')
	fi
	mapfile -t COMPREPLY < <(compgen -W "$words" -- "$current" | sort -u)
}

complete -o default -F _itrace itrace
