# _opaline_candidates COMMAND EARLIER PREVIOUS CURRENT prints what the current word may be, or nothing for a file.
# It runs in bash and in zsh. The installation itself is asked, so plug-ins count too.
_opaline_candidates() {
    local program
    program=$(readlink -f "$(command -v "$1")") || return
    case $2 in
    -mca | --mca | -gmca | --gmca | --omca | --prtemca)
        _opaline_parameters "$program" | awk -F: -v name="$3" -v list="$4" '
            BEGIN { sub(/[^,^]*$/, "", list) }
            $2 == name && $4 == "version" { print list $3 }
            $5 == name && $6 == "choices" { gsub(/,/, "\n", $7); print $7 }
            $5 == name && $6 == "type" && $7 == "bool" { print "true\nfalse" }'
        return ;;
    -param | --param)
        _opaline_parameters "$program" | awk -F: -v name="$3" '$2 == name { print $3 } END { print "all" }' | sort -u
        return ;;
    esac
    case ${program##*/}:$3:$4 in
    *:-mca:* | *:--mca:* | *:-gmca:* | *:--gmca:* | *:--omca:* | *:--prtemca:*)
        _opaline_parameters "$program" | awk -F: '$4 == "param" && $6 == "type" { print $5 }' ;;
    ompi_info:*-param:*)
        _opaline_parameters "$program" | awk -F: '$1 == "mca" { print $2 } END { print "all" }' | sort -u ;;
    ompi_info:*-path:*)
        _opaline_parameters "$program" | awk -F: '$1 == "path" { print $2 } END { print "all" }' ;;
    mpirun:*-map-by:* | mpirun:*-rank-by:* | mpirun:*-bind-to:*)
        case $3 in
        *-map-by) printf '%s\n' slot node ;;
        *-rank-by) printf '%s\n' slot node fill span ;;
        *) echo none ;;
        esac
        printf '%s\n' socket numa l3cache l2cache l1cache core hwthread ;;
    *:"$3":-*)
        "$program" --help 2>/dev/null | awk '/^  -/ { print $1 }' ;;
    esac
}

_opaline_parameters() {
    "${1%/*}/ompi_info" --all --parsable 2>/dev/null
}
