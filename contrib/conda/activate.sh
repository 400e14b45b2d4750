# The plain names are Opaline's, unless the environment has another MPI.
if [ ! -e "$CONDA_PREFIX/bin/mpiexec" ]; then
    export PATH="$CONDA_PREFIX/opt/opaline/bin:$PATH"
fi
