# Completion of Opaline's commands, for bash.

# candidates.sh goes here.

_opaline() {
    local earlier='' candidate
    ((COMP_CWORD < 2)) || earlier=${COMP_WORDS[COMP_CWORD - 2]}
    COMPREPLY=()
    while IFS= read -r candidate; do
        [[ $candidate != "$2"* ]] || COMPREPLY+=("$candidate")
    done < <(_opaline_candidates "$1" "$earlier" "$3" "$2")
}

complete -o bashdefault -o default -F _opaline {mpirun,mpiexec,oshrun,ompi_info,oshmem_info}{,.opaline}
