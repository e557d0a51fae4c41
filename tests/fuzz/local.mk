# libFuzzer needs clang, and everything compiled for it, so check-fuzz has a build of its own in
# fuzz/. FUZZ_FLAGS='--seconds=600 slice' runs the targets with such a name for longer.
EXTRA_PROGRAMS += tests/fuzz/fuzz
CLEANFILES += tests/fuzz/fuzz
EXTRA_DIST += tests/fuzz/go_table.s tests/fuzz/run.py tests/fuzz/seeds.py
PHONY_TARGETS += check-fuzz fuzzer

tests_fuzz_fuzz_SOURCES = \
	tests/fuzz/commands.c \
	tests/fuzz/elf.c \
	tests/fuzz/events.c \
	tests/fuzz/fleet.c \
	tests/fuzz/fuzz.h \
	tests/fuzz/import.c \
	tests/fuzz/jit.c \
	tests/fuzz/main.c \
	tests/fuzz/oprofile.c \
	tests/fuzz/proc.c \
	tests/fuzz/records.c \
	tests/fuzz/report.c \
	tests/fuzz/serve.c \
	tests/fuzz/session.c \
	tests/fuzz/store.c \
	tests/fuzz/support.c \
	tests/fuzz/symbols.c \
	tests/fuzz/traces.c \
	tests/fuzz/unwind.c
tests_fuzz_fuzz_CFLAGS = $(LANGUAGE_CFLAGS) -Wall $(WERROR)
tests_fuzz_fuzz_LDFLAGS = -fsanitize=fuzzer \
	-Wl,--wrap=dlopen,--wrap=op_trace_find,--wrap=op_event_fail_unknown \
	-Wl,--wrap=http_open,--wrap=http_post,--wrap=http_explain,--wrap=rows_read \
	-Wl,--wrap=opd_source_open,--wrap=opd_recording_start,--wrap=opd_parser_ask
# All of the daemon but its main.
FUZZ_DAEMON = $(filter-out daemon/oprofiled.$(OBJEXT),$(bin_oprofiled_OBJECTS))
tests_fuzz_fuzz_DEPENDENCIES = $(FUZZ_DAEMON) $(noinst_LIBRARIES)
tests_fuzz_fuzz_LDADD = $(FUZZ_DAEMON) utils/libimport.a utils/libserve.a utils/libreport.a \
	$(SYMBOL_LIBS) $(TRACE_LIBS) $(RECORDER_LIBS) $(STORE_LIBS) $(BASE_LIBS) $(JSON_LIBS) $(PPROF_LIBS)

FUZZ_CC = clang
FUZZ_COMPILE_FLAGS = -O1 -gline-tables-only -fsanitize=fuzzer-no-link,address,undefined \
	-fno-sanitize-recover=all

fuzz/Makefile:
	$(MKDIR_P) fuzz
	cd fuzz && '$(abs_top_srcdir)/configure' -q CC='$(FUZZ_CC)' CFLAGS='$(FUZZ_COMPILE_FLAGS)'

fuzzer: fuzz/Makefile
	$(MAKE) $(AM_MAKEFLAGS) -C fuzz tests/fuzz/fuzz$(EXEEXT)

check-fuzz: fuzzer
	$(PYTHON) -B $(srcdir)/tests/fuzz/run.py fuzz/tests/fuzz/fuzz$(EXEEXT) $(FUZZ_FLAGS)

distclean-local:
	rm -rf fuzz
