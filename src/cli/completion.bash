# Bash completion for etcdwatch. It asks the program's --help for every word.

# Prints the terms under the headings that match $1, in the help on standard input.
_etcdwatch_terms() {
	sed -nE "/^$1:\$/,/^\$/ s/^ +(-., )?(([^ ]| [^ ])+).*/\\2/p"
}

_etcdwatch() {
	local program=$1 current=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]}
	local commands word choices path=()
	commands=$("$program" --help 2>/dev/null | _etcdwatch_terms Commands)

	COMPREPLY=()
	for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
		if [[ $word == -- ]]; then
			[[ $previous != -- ]] || mapfile -t COMPREPLY < <(compgen -c -- "$current")
			return
		elif [[ $'\n'${commands//$'\n'/$' \n'}' ' == *$'\n'"${path[*]}${path[*]:+ }$word "* ]]; then
			path+=("$word")
		fi
	done

	if [[ $current == -* ]]; then
		choices=$("$program" "${path[@]}" --help 2>/dev/null |
			_etcdwatch_terms '(Options|Common options)' | cut -d = -f 1)
	elif [[ $previous != @(-[dhpUw]|=) ]]; then
		choices=$(sed -n "s/^${path[*]}${path[*]:+ }//p" <<<"$commands" | cut -d ' ' -f 1 | uniq)
	fi
	mapfile -t COMPREPLY < <(compgen -W "${choices-}" -- "$current")
}

complete -o default -F _etcdwatch etcdwatch
