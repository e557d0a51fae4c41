#include "utils/ophelp/cpu_types.h"

#include <string.h>

#include "libop/base/cleanup.h"

static const struct {
	const char *number;
	const char *name;
	const char *table;
} types[] = {
	{ "4", CPU_TYPE_TIMER, CPU_TYPE_TIMER },
	{ "6", "x86-64/hammer", "amd64_k8_revf" },
	{ "32", "i386/core_2", "core" },
	{ "35", "x86-64/family10", "amd64_fam10h_barcelona" },
	{ "41", "i386/arch_perfmon", "ix86arch" },
	{ "44", "i386/core_i7", "nhm" },
	{ "45", "i386/atom", "atom" },
	{ "47", "i386/nehalem", "nhm" },
	{ "53", "x86-64/family15h", "amd64_fam15h_interlagos" },
	{ "54", "i386/westmere", "wsm" },
	{ "57", "i386/sandybridge", "snb" },
	{ "63", "i386/ivybridge", "ivb" },
	{ "67", "i386/haswell", "hsw" },
	{ "69", "x86-64/generic", "amd64_k8_revf" },
	{ "74", "i386/silvermont", "slm" },
	{ "77", "i386/broadwell", "bdw" },
	{ "78", "arm/armv8-ca57", "arm_ac57" },
	{ "79", "arm/armv8-ca53", "arm_ac53" },
	{ "80", "i386/skylake", "skl" },
};

const char *cpu_type_translate(const char *type)
{
	for (size_t i = 0; i < OP_COUNT_OF(types); i++)
		if (!strcmp(type, types[i].number) || !strcmp(type, types[i].name))
			return types[i].table;
	return type;
}
