/* Each NAME_test.c adds its tests to a case of that name. */
#pragma once

#include <check.h>

void add_cgroup_tests(TCase *tests);
void add_cgroup_names_tests(TCase *tests);
void add_cmdline_tests(TCase *tests);
void add_containers_tests(TCase *tests);
void add_damage_tests(TCase *tests);
void add_details_tests(TCase *tests);
void add_doctor_tests(TCase *tests);
void add_event_tests(TCase *tests);
void add_exports_tests(TCase *tests);
void add_functions_tests(TCase *tests);
void add_governor_tests(TCase *tests);
void add_folding_tests(TCase *tests);
void add_jit_tests(TCase *tests);
void add_jit_lines_tests(TCase *tests);
void add_maps_tests(TCase *tests);
void add_order_tests(TCase *tests);
void add_parse_tests(TCase *tests);
void add_proc_tests(TCase *tests);
void add_profile_tests(TCase *tests);
void add_record_tests(TCase *tests);
void add_recorder_tests(TCase *tests);
void add_ring_tests(TCase *tests);
void add_rollup_tests(TCase *tests);
void add_sample_tests(TCase *tests);
void add_scan_tests(TCase *tests);
void add_session_tests(TCase *tests);
void add_sfile_tests(TCase *tests);
void add_stack_views_tests(TCase *tests);
void add_store_tests(TCase *tests);
void add_symbols_tests(TCase *tests);
void add_text_tests(TCase *tests);
void add_thread_stack_tests(TCase *tests);
void add_calls_tests(TCase *tests);
void add_vault_tests(TCase *tests);
void add_truncation_tests(TCase *tests);
void add_verify_tests(TCase *tests);
void add_unwind_tests(TCase *tests);
void add_upkeep_tests(TCase *tests);
void add_when_tests(TCase *tests);
void add_worker_tests(TCase *tests);
