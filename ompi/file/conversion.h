/* Converts the data of an access to or from a representation that is not native. Its buffer may lie on a device. */
#ifndef OMPI_FILE_CONVERSION_H
#define OMPI_FILE_CONVERSION_H

#include "ompi/io/datarep.h"
#include "opal/progress/vci.h"

typedef struct {
    const ompi_datarep_t *datarep;
    ompi_data_t data;
    bool is_on_device;
    bool write;
    char *stored;
    size_t length; /* For a read, it is as for ompi_datarep_decode. */
} ompi_conversion_t;

/*
 * It waits for the device. An I/O worker gives the VCI on which it waits, and any other thread NULL. The worker has a
 * thread of the program run the program's conversion function.
 */
int ompi_file_convert(ompi_conversion_t *conversion, opal_vci_t *workers_vci);

#endif
