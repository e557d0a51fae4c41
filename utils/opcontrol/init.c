#include "utils/opcontrol/init.h"

#include <unistd.h>

#include "libop/base/cleanup.h"

#define UNIT PACKAGE ".service"
#define SCRIPT "/etc/init.d/" PACKAGE

enum init_system init_find(void)
{
	static const char *const units[] = {
		"/etc/systemd/system/" UNIT,	       "/run/systemd/system/" UNIT,
		"/usr/local/lib/systemd/system/" UNIT, "/usr/lib/systemd/system/" UNIT,
		"/lib/systemd/system/" UNIT,
	};
	/* The test of sd_booted(3). */
	bool has_systemd = !access("/run/systemd/system", F_OK);

	for (size_t i = 0; has_systemd && i < OP_COUNT_OF(units); i++)
		if (!access(units[i], F_OK))
			return INIT_SYSTEMD;
	return access(SCRIPT, X_OK) ? INIT_NONE : INIT_SYSV;
}

void init_command(enum init_system init, const char *verb, struct op_buffer *arguments)
{
	op_buffer_add_string(arguments, init == INIT_SYSTEMD ? "systemctl" : SCRIPT);
	op_buffer_add_string(arguments, verb);
	if (init == INIT_SYSTEMD)
		op_buffer_add_string(arguments, UNIT);
}
