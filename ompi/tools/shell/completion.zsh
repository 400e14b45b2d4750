#compdef mpirun mpiexec oshrun ompi_info oshmem_info mpirun.opaline mpiexec.opaline oshrun.opaline ompi_info.opaline

# candidates.sh goes here.

local -a found
found=(${(f)"$(_opaline_candidates "$words[1]" "$words[CURRENT-2]" "$words[CURRENT-1]" "$words[CURRENT]")"})
if (($#found)); then compadd -Q -a found; else _files; fi
