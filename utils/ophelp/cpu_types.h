/* OProfile's names and numbers for CPUs. */
#pragma once

/** What it calls a machine without counters. */
#define CPU_TYPE_TIMER "timer"

/** The name of libpfm4's table for @type, CPU_TYPE_TIMER, or else @type itself. */
const char *cpu_type_translate(const char *type);
