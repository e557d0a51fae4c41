/* A function that counts its argument down to zero, as bytes that run at any address. */
#pragma once

#include <stdint.h>

#include "work.h"

#if defined(__x86_64__)
static const uint8_t countdown[] = { 0x48, 0xff, 0xcf, 0x75, 0xfb, 0xc3 };
#elif defined(__aarch64__)
static const uint32_t countdown[] = { 0xf1000400, 0x54ffffe1, 0xd65f03c0 };
#endif

/* Use this much CPU time in the copy at @code. */
static inline void count_down(char *code, long milliseconds)
{
	long end = thread_microseconds() + milliseconds * 1000;

	__builtin___clear_cache(code, code + sizeof(countdown));
	while (thread_microseconds() < end)
		((void (*)(long))code)(500000);
}
