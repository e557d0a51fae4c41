PHONY_TARGETS += check-unit

if HAVE_CHECK
check_PROGRAMS += tests/unit/run

tests_unit_run_SOURCES = \
	tests/unit/cgroup_names_test.c \
	tests/unit/cgroup_test.c \
	tests/unit/cmdline_test.c \
	tests/unit/chronicle.c \
	tests/unit/chronicle.h \
	tests/unit/containers_test.c \
	tests/unit/damage_test.c \
	tests/unit/details_test.c \
	tests/unit/doctor_test.c \
	tests/unit/event_test.c \
	tests/unit/exports_test.c \
	tests/unit/functions_test.c \
	tests/unit/governor_test.c \
	tests/unit/folding_test.c \
	tests/unit/jit_lines_test.c \
	tests/unit/jit_test.c \
	tests/unit/main.c \
	tests/unit/maps_test.c \
	tests/unit/order_test.c \
	tests/unit/parse_test.c \
	tests/unit/proc_test.c \
	tests/unit/profile_test.c \
	tests/unit/raw.c \
	tests/unit/raw.h \
	tests/unit/record_test.c \
	tests/unit/recorder_test.c \
	tests/unit/rig.c \
	tests/unit/rig.h \
	tests/unit/ring_test.c \
	tests/unit/rollup_test.c \
	tests/unit/sample_test.c \
	tests/unit/scan_test.c \
	tests/unit/scene.c \
	tests/unit/scene.h \
	tests/unit/session_test.c \
	tests/unit/sfile_test.c \
	tests/unit/stack_views_test.c \
	tests/unit/stage.c \
	tests/unit/stage.h \
	tests/unit/store_test.c \
	tests/unit/subjects.h \
	tests/unit/support.c \
	tests/unit/support.h \
	tests/unit/symbols_test.c \
	tests/unit/tally.c \
	tests/unit/tally.h \
	tests/unit/text_test.c \
	tests/unit/thread_stack_test.c \
	tests/unit/calls_test.c \
	tests/unit/vault_test.c \
	tests/unit/truncation_test.c \
	tests/unit/verify_test.c \
	tests/unit/unwind_test.c \
	tests/unit/upkeep_test.c \
	tests/unit/when_test.c \
	tests/unit/worker_test.c \
	tests/unit/wrappers.c \
	tests/unit/writer.c \
	tests/unit/writer.h
tests_unit_run_CFLAGS = $(LANGUAGE_CFLAGS) -Wall $(WERROR) $(CHECK_CFLAGS)
# These calls go to wrappers.c.
tests_unit_run_LDFLAGS = $(AM_LDFLAGS) \
	-Wl,--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=reallocarray,--wrap=strdup \
	-Wl,--wrap=fsync,--wrap=write,--wrap=renameat,--wrap=unlinkat
tests_unit_run_LDADD = utils/libcount.a utils/libreport.a $(SYMBOL_LIBS) $(RECORDER_LIBS) $(STORE_LIBS) \
	$(BASE_LIBS) $(JSON_LIBS) $(PPROF_LIBS) $(CHECK_LIBS)

if HAVE_PROTOBUF
tests/unit/run-exports_test.$(OBJEXT): generated/pprof.pb-c.c
endif

check-unit: tests/unit/run$(EXEEXT)
	tests/unit/run$(EXEEXT)
else
check-unit:
	@echo "The unit tests are skipped: configure did not find libcheck 0.15 or later."
endif
