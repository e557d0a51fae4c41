#include "utils/optop/interact.h"

int interact(struct top *top, uint64_t delay, struct op_error *error)
{
	(void)top;
	(void)delay;
	return op_fail(error, -ENOTSUP, "this build is without ncurses, which optop needs");
}
