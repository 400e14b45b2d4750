#!/bin/sh
# The recipe's script. Opaline gets a prefix of its own, so that an environment can hold another MPI too.
set -eu
home=$PREFIX/opt/opaline
./autogen.sh
eval "set -- ${OPALINE_CONFIGURE:-}"
# The wrappers run the compilers by these plain names, so a user may have the system's or conda-forge's.
# hwloc's pkg-config file would ask for libxml2's, which nothing here needs.
./configure --prefix="$home" --disable-dependency-tracking CC=gcc CXX=g++ FC=gfortran \
    PYTHON="$BUILD_PREFIX/bin/python3" PKG_CONFIG_LIBDIR="$PREFIX/lib/pkgconfig" \
    CPPFLAGS="-isystem $PREFIX/include" LDFLAGS="-L$PREFIX/lib -Wl,-rpath,$PREFIX/lib" \
    PMIX_CFLAGS="-I${OPALINE_PMIX_HEADERS:-$PREFIX/include}" PMIX_LIBS=-lpmix \
    HWLOC_CFLAGS="-I$PREFIX/include" HWLOC_LIBS=-lhwloc "$@"
make -s -j"$CPU_COUNT"
make -s install
find "$home" \( -name '*.la' -o -name installed-pages.txt \) -delete

mkdir -p "$PREFIX/bin" "$PREFIX/etc/conda/activate.d" "$PREFIX/etc/conda/deactivate.d"
for file in "$home"/bin/*; do
    name=${file##*/}
    [ "$name" = orted ] || [ "$name" = opaline_collector ] || ln -s "../opt/opaline/bin/$name" "$PREFIX/bin/$name.opaline"
done
ln -s ../opt/opaline/bin/opaline_exec "$PREFIX/bin"
cp "$RECIPE_DIR/activate.sh" "$PREFIX/etc/conda/activate.d/opaline.sh"
cp "$RECIPE_DIR/deactivate.sh" "$PREFIX/etc/conda/deactivate.d/opaline.sh"
