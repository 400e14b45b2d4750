/* What C can ask about Fortran. */
#include "harness.h"

TEST(the_compiler_is_described_once, .ranks = "1", .btls = "sm")
{
    MPI_Info info;
    char value[16];
    int length = sizeof value, found;
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    MPI_Abi_get_fortran_info(&info);
    MPI_Info_get_string(info, "mpi_double_precision_size", &length, value, &found);
    CHECK(found && !strcmp(value, "8"));
    MPI_Info_set(info, "mpi_integer_size", "8");
    CHECK(MPI_Abi_set_fortran_info(info) == MPI_ERR_ABI);
    MPI_Info_set(info, "mpi_integer_size", "4");
    CHECK(MPI_Abi_set_fortran_info(info) == MPI_SUCCESS);
    CHECK(MPI_Abi_set_fortran_info(info) == MPI_ERR_ABI);
    MPI_Info_free(&info);

    int16_t yes = 7, no = 7;
    MPI_Abi_get_fortran_booleans(sizeof yes, &yes, &no, &found);
    CHECK(found && yes == 1 && no == 0);
    CHECK(MPI_Abi_get_fortran_booleans(3, &yes, &no, &found) == MPI_ERR_ARG);
    CHECK(MPI_Abi_set_fortran_booleans(sizeof yes, &(int16_t){-1}, &no) == MPI_ERR_ABI);
    CHECK(MPI_Abi_set_fortran_booleans(sizeof yes, &yes, &no) == MPI_SUCCESS);
    CHECK(MPI_Abi_set_fortran_booleans(sizeof yes, &yes, &no) == MPI_ERR_ABI);
}

TEST(a_status_survives_every_form, .ranks = "1", .btls = "sm")
{
    MPI_Status status = {.MPI_SOURCE = 3, .MPI_TAG = 4}, back;
    MPI_F08_status first, second;
    MPI_Fint integers[MPI_F_STATUS_SIZE];
    MPI_Count count;
    MPI_Status_set_elements_c(&status, MPI_BYTE, INT64_C(1) << 40);
    MPI_Status_c2f08(&status, &first);
    MPI_Status_f082f(&first, integers);
    MPI_Status_f2f08(integers, &second);
    MPI_Status_f082c(&second, &back);
    MPI_Get_count_c(&back, MPI_BYTE, &count);
    CHECK(integers[MPI_F_TAG] == 4 && back.MPI_SOURCE == 3 && count == INT64_C(1) << 40);
}
