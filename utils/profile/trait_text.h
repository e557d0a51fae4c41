/* The values of traits in words. Each function appends nothing if the value does not tell. */
#pragma once

#include <stdint.h>

#include "libop/base/buffer.h"

/* Of a data source. */
void trait_text_access(uint64_t value, struct op_buffer *out);
void trait_text_level(uint64_t value, struct op_buffer *out);
void trait_text_tlb(uint64_t value, struct op_buffer *out);
void trait_text_snoop(uint64_t value, struct op_buffer *out);

/** Why a transaction was aborted. */
void trait_text_abort(uint64_t value, struct op_buffer *out);

/** The range from one power of two up to the next. */
void trait_text_latency(uint64_t value, struct op_buffer *out);

void trait_text_address(uint64_t value, struct op_buffer *out);
void trait_text_cache_line(uint64_t value, struct op_buffer *out);

/** In decimal, unless it looks like an address or a mask. */
void trait_text_number(uint64_t value, struct op_buffer *out);
