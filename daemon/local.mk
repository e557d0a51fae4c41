noinst_LIBRARIES += daemon/librecorder.a
daemon_librecorder_a_SOURCES = \
	daemon/opd_anon.c \
	daemon/opd_anon.h \
	daemon/opd_budget.c \
	daemon/opd_budget.h \
	daemon/opd_callers.c \
	daemon/opd_callers.h \
	daemon/opd_cgroups.c \
	daemon/opd_cgroups.h \
	daemon/opd_cmdline.c \
	daemon/opd_cmdline.h \
	daemon/opd_code.c \
	daemon/opd_code.h \
	daemon/opd_copy.c \
	daemon/opd_copy.h \
	daemon/opd_drain.c \
	daemon/opd_drain.h \
	daemon/opd_familiar.c \
	daemon/opd_familiar.h \
	daemon/opd_file.c \
	daemon/opd_file.h \
	daemon/opd_findings.c \
	daemon/opd_findings.h \
	daemon/opd_functions.c \
	daemon/opd_functions.h \
	daemon/opd_governor.c \
	daemon/opd_governor.h \
	daemon/opd_hierarchy.c \
	daemon/opd_hierarchy.h \
	daemon/opd_hotplug.c \
	daemon/opd_hotplug.h \
	daemon/opd_image.c \
	daemon/opd_image.h \
	daemon/opd_jit.c \
	daemon/opd_jit.h \
	daemon/opd_jit_files.c \
	daemon/opd_jit_files.h \
	daemon/opd_jit_log.c \
	daemon/opd_jit_log.h \
	daemon/opd_jit_map.c \
	daemon/opd_jit_map.h \
	daemon/opd_jit_reader.c \
	daemon/opd_jit_reader.h \
	daemon/opd_keep.h \
	daemon/opd_keep_file.c \
	daemon/opd_keep_kernel.c \
	daemon/opd_keep_remapped.c \
	daemon/opd_keep_source.c \
	daemon/opd_keeper.c \
	daemon/opd_keeper.h \
	daemon/opd_kernel.c \
	daemon/opd_kernel.h \
	daemon/opd_ledger.c \
	daemon/opd_ledger.h \
	daemon/opd_label.c \
	daemon/opd_label.h \
	daemon/opd_locate.c \
	daemon/opd_locate.h \
	daemon/opd_locks.c \
	daemon/opd_locks.h \
	daemon/opd_log.c \
	daemon/opd_log.h \
	daemon/opd_machine.c \
	daemon/opd_machine.h \
	daemon/opd_maps.c \
	daemon/opd_maps.h \
	daemon/opd_moves.c \
	daemon/opd_moves.h \
	daemon/opd_parser.c \
	daemon/opd_parser.h \
	daemon/opd_parser_child.c \
	daemon/opd_parser_functions.c \
	daemon/opd_parser_functions.h \
	daemon/opd_proc.c \
	daemon/opd_proc.h \
	daemon/opd_procfs.c \
	daemon/opd_procfs.h \
	daemon/opd_ranges.c \
	daemon/opd_ranges.h \
	daemon/opd_recorder.c \
	daemon/opd_recorder.h \
	daemon/opd_recording.c \
	daemon/opd_recording.h \
	daemon/opd_repair.c \
	daemon/opd_repair.h \
	daemon/opd_rings.c \
	daemon/opd_rings.h \
	daemon/opd_rules.c \
	daemon/opd_rules.h \
	daemon/opd_sample.c \
	daemon/opd_sample.h \
	daemon/opd_scan.h \
	daemon/opd_scan_bpf.c \
	daemon/opd_scan_kernel.c \
	daemon/opd_scan_processes.c \
	daemon/opd_sfile.c \
	daemon/opd_sfile.h \
	daemon/opd_slices.c \
	daemon/opd_slices.h \
	daemon/opd_source.c \
	daemon/opd_source.h \
	daemon/opd_symbols.c \
	daemon/opd_symbols.h \
	daemon/opd_tables.c \
	daemon/opd_tables.h \
	daemon/opd_upkeep.c \
	daemon/opd_upkeep.h \
	daemon/opd_user.c \
	daemon/opd_user.h \
	daemon/opd_vault.c \
	daemon/opd_vault.h \
	daemon/opd_version.c \
	daemon/opd_version.h \
	daemon/opd_vmlinux.c \
	daemon/opd_vmlinux.h

RECORDER_LIBS = daemon/librecorder.a libop/libwalk.a libop/libsymbols.a $(STORE_LIBS) $(SECCOMP_LIBS) \
	$(ELF_LIBS) $(LZMA_LIBS) -lz

bin_PROGRAMS += bin/oprofiled
dist_man_MANS += docs/man/oprofiled.8
bin_oprofiled_SOURCES = daemon/oprofiled.c daemon/opd_daemon.c daemon/opd_daemon.h
bin_oprofiled_SOURCES += daemon/opd_cost.c daemon/opd_cost.h daemon/opd_deputy.c daemon/opd_deputy.h
bin_oprofiled_LDADD = $(RECORDER_LIBS) $(BASE_LIBS)
