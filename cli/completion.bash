# Completion for fuseplan, in bash and under zsh's bashcompinit. Every word comes from the tool's own
# help, so this file never needs to learn a new command or option.

# Prints the words that may follow an option: nothing where it takes a file or free text.
_fuseplan_values() {
    local tool=$1 option=$2 help=$3
    if [[ $option == --target ]]; then
        "$tool" targets 2>/dev/null | sed -n 's/^ *\([a-z][a-z0-9]*\)  .*/\1/p'
    else
        sed -n "s/^  $option \([a-z0-9]*|[a-z0-9|]*\).*/\1/p" <<<"$help" | tr '|' ' '
    fi
}

_fuseplan() {
    local tool=${COMP_WORDS[0]} word=${COMP_WORDS[COMP_CWORD]} before=${COMP_WORDS[COMP_CWORD - 1]}
    local command=${COMP_WORDS[1]} commands help words= prefix=
    tool=${tool/#\~\//$HOME/}
    # bash splits --option=value into three words, and zsh keeps it as one.
    if [[ $word == --*=* ]]; then
        before=${word%%=*} prefix=${word%%=*}= word=${word#*=}
    elif [[ $word == = ]]; then
        word=
    elif [[ $before == = ]]; then
        before=${COMP_WORDS[COMP_CWORD - 2]}
    fi

    commands=$("$tool" --help 2>/dev/null | sed -n 's/^  \([a-z][a-z]*\).*/\1/p' | tr '\n' ' ')
    [[ " $commands" == *" $command "* ]] || command=plan
    help=$("$tool" "$command" --help 2>/dev/null)

    if [[ $word == -* ]]; then
        words=$(sed -n 's/^  \(-., \)\{0,1\}\(--[a-z-]*\).*/\2/p' <<<"$help")
    elif [[ $before =~ ^--[a-z-]+$ ]]; then
        words=$(_fuseplan_values "$tool" "$before" "$help")
    elif ((COMP_CWORD == 1)); then
        words=$commands
    elif ((COMP_CWORD == 2)) && [[ $command == targets ]]; then
        words=$(_fuseplan_values "$tool" --target)
    elif ((COMP_CWORD == 2)); then
        words=$(sed -n "s/^Usage: fuseplan $command \([a-z]*|[a-z|]*\).*/\1/p" <<<"$help" | tr '|' ' ')
    fi
    # With no match, the shell completes the name of a file.
    COMPREPLY=($(compgen -P "$prefix" -W "$words" -- "$word"))
}

complete -o default -F _fuseplan fuseplan
