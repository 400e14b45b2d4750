#!/bin/sh
# The recipe's script. Opaline gets a prefix of its own, so that an environment can hold another MPI too.
set -eu
home=$PREFIX/opt/opaline
./autogen.sh
# The wrappers run the compilers by these plain names, so a user may have the system's or conda-forge's.
# shellcheck disable=SC2086
./configure --prefix="$home" CC=gcc CXX=g++ FC=gfortran PKG_CONFIG_LIBDIR="$PREFIX/lib/pkgconfig" \
    CPPFLAGS="-isystem $PREFIX/include" LDFLAGS="-L$PREFIX/lib -Wl,-rpath,$PREFIX/lib" $OPALINE_CONFIGURE
make -s -j"$CPU_COUNT"
make -s install
find "$home" \( -name '*.la' -o -name installed-pages.txt \) -delete

mkdir -p "$PREFIX/bin" "$PREFIX/etc/conda/activate.d" "$PREFIX/etc/conda/deactivate.d"
for file in "$home"/bin/*; do
    name=${file##*/}
    [ "$name" = orted ] || ln -s "../opt/opaline/bin/$name" "$PREFIX/bin/$name.opaline"
done
cp "$RECIPE_DIR/activate.sh" "$PREFIX/etc/conda/activate.d/opaline.sh"
cp "$RECIPE_DIR/deactivate.sh" "$PREFIX/etc/conda/deactivate.d/opaline.sh"
