PATH=$(printf '%s\n' "$PATH" | tr : '\n' | grep -vxF "$CONDA_PREFIX/opt/opaline/bin" | paste -sd : -)
