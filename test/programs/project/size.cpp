#include "size.c"
