#include "libop/symbols/demangle.h"

#include <bfd.h>
#include <libiberty/demangle.h>

char *op_demangle(const char *name)
{
	/* Unlike libiberty's own function, this keeps a suffix such as "@plt". */
	return bfd_demangle(NULL, name, DMGL_PARAMS | DMGL_ANSI | DMGL_AUTO);
}
