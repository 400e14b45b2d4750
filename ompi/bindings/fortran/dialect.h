/*
 * What differs between the ABIs that these Fortran bindings are built for. A binding lies on the C binding of its own
 * ABI, whose constants, error codes and status it shares. A dialect gives:
 *   c_handle_t, c_file_t, F2C and C2F   the C handles, of which none but a null file is 0, and their conversions
 *   C_SYMBOL(name)                      the C function to call
 *   C_X and F_X                         a sentinel's value in C, and its address in Fortran
 *   SENTINEL_BLOCKS, CHARACTER_BLOCKS   the common blocks, as BLOCK(symbol, elements)
 *   C_KEY(key), IS_PREDEFINED_KEY(key)  for the attribute keys of mpif.h
 *   TO_NATIVE and FROM_NATIVE           between Fortran's handles, keys or error codes and the library's own
 * The program defines the common blocks too, and its definitions win. So ours are never bound locally.
 */
#ifndef OMPI_BINDINGS_FORTRAN_DIALECT_H
#define OMPI_BINDINGS_FORTRAN_DIALECT_H

#include "ompi/bindings/types.h"

/* As a kind, for TO_NATIVE and FROM_NATIVE. */
#define ERROR_CODE OMPI_KIND_NONE

#if defined(OMPI_FORTRAN_OPENMPI)
#include "ompi/bindings/fortran/foreign/openmpi.h"
#elif defined(OMPI_FORTRAN_MPICH)
#include "ompi/bindings/fortran/foreign/mpich.h"
#else
#define OMPI_FORTRAN_NATIVE 1

typedef uintptr_t c_handle_t, c_file_t;
#define F2C(kind, handle) ((c_handle_t)(handle))
#define C2F(kind, handle) ((int)(handle))
#define C_SYMBOL(name) __asm__("P" #name)

/* Those of the statuses are in the C library, for MPI_F_STATUS_IGNORE. */
#define SENTINEL_BLOCKS(BLOCK)                                                                                         \
    BLOCK(opaline_bottom_, 1)                                                                                          \
    BLOCK(opaline_in_place_, 1)                                                                                        \
    BLOCK(opaline_buffer_automatic_, 1)                                                                                \
    BLOCK(opaline_unweighted_, 1)                                                                                      \
    BLOCK(opaline_weights_empty_, 1)                                                                                   \
    BLOCK(opaline_errcodes_ignore_, 1)
#define F_BOTTOM opaline_bottom_
#define F_IN_PLACE opaline_in_place_
#define F_AUTOMATIC opaline_buffer_automatic_
#define F_UNWEIGHTED opaline_unweighted_
#define F_WEIGHTS_EMPTY opaline_weights_empty_
#define F_ERRCODES_IGNORE opaline_errcodes_ignore_
#define F_STATUS_IGNORE MPI_F_STATUS_IGNORE
#define F_STATUSES_IGNORE MPI_F_STATUSES_IGNORE
#define CHARACTER_BLOCKS(BLOCK) BLOCK(opaline_argv_null_, 1) BLOCK(opaline_argvs_null_, 1)
#define F_ARGV_NULL opaline_argv_null_
#define F_ARGVS_NULL opaline_argvs_null_

#define C_IN_PLACE MPI_IN_PLACE
#define C_AUTOMATIC MPI_BUFFER_AUTOMATIC
#define C_UNWEIGHTED MPI_UNWEIGHTED
#define C_WEIGHTS_EMPTY MPI_WEIGHTS_EMPTY
#define C_STATUS_IGNORE MPI_STATUS_IGNORE
#define C_WIN_BASE MPI_WIN_BASE
#define C_WIN_SIZE MPI_WIN_SIZE
#define STATUS_INTEGERS MPI_F_STATUS_SIZE

#define C_KEY(key) (key)
#define IS_PREDEFINED_KEY(key) ((key) >= MPI_TAG_UB && (key) <= MPI_WIN_MODEL)
#define TO_NATIVE(kind, value) ((void)(kind), (value))
#define FROM_NATIVE(kind, value) ((void)(kind), (value))
#endif

#define DECLARE_INTEGERS(symbol, count) OPAL_API extern int symbol[count];
#define DECLARE_CHARACTERS(symbol, count) OPAL_API extern char symbol[count];
SENTINEL_BLOCKS(DECLARE_INTEGERS)
CHARACTER_BLOCKS(DECLARE_CHARACTERS)

#endif
