/* What the settings' way of unwinding comes to on a machine. */
#pragma once

#include "utils/doctor/facts.h"

/** The running daemon's, or else that which the next one would take; never OP_UNWIND_AUTO. */
enum op_unwinding doctor_unwinding(const struct doctor_facts *facts);

/** What the recorder asks for on each CPU for one of the settings' events, in bytes. */
uint64_t doctor_ring_size(const struct doctor_facts *facts, const struct op_event *event);
