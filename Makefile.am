AM_CPPFLAGS = -I$(top_srcdir) -include config.h $(BASE_CFLAGS) $(JSON_CFLAGS) $(ELF_CFLAGS)

# C11, with the GNU extensions for cleanup attributes and type-safe containers.
LANGUAGE_CFLAGS = -std=gnu11 -pthread
STRICT_WARNINGS = -Wall -Wextra -Wshadow -Wconversion -Wformat=2 -Wundef -Wvla -Wwrite-strings \
	-Wstrict-prototypes -Wmissing-prototypes -Wpointer-arith -Wimplicit-fallthrough
AM_CFLAGS = $(LANGUAGE_CFLAGS) -fstack-protector-strong $(STRICT_WARNINGS) $(WERROR)
AM_LDFLAGS = -Wl,--as-needed -Wl,-z,relro -Wl,-z,now
ARFLAGS = cr

noinst_LIBRARIES = libop/libop.a libdb/libdb.a daemon/librecorder.a utils/libreport.a

libop_libop_a_SOURCES = \
	libop/base/array.c \
	libop/base/array.h \
	libop/base/buffer.c \
	libop/base/buffer.h \
	libop/base/cleanup.h \
	libop/base/clock.h \
	libop/base/cursor.h \
	libop/base/error.c \
	libop/base/error.h \
	libop/base/file.c \
	libop/base/file.h \
	libop/base/hash.h \
	libop/base/map.c \
	libop/base/map.h \
	libop/base/memory.c \
	libop/base/memory.h \
	libop/base/parse.c \
	libop/base/parse.h \
	libop/base/pool.c \
	libop/base/pool.h \
	libop/base/separate.h \
	libop/base/set.c \
	libop/base/set.h \
	libop/base/symtab.c \
	libop/base/symtab.h \
	libop/base/text.c \
	libop/base/text.h \
	libop/base/worker.c \
	libop/base/worker.h \
	libop/control/options.c \
	libop/control/options.h \
	libop/control/settings.c \
	libop/control/settings.h \
	libop/control/socket.c \
	libop/control/socket.h \
	libop/elf/identity.c \
	libop/elf/identity.h \
	libop/perf/event.c \
	libop/perf/event.h \
	libop/perf/order.c \
	libop/perf/order.h \
	libop/perf/record.c \
	libop/perf/record.h \
	libop/perf/ring.c \
	libop/perf/ring.h \
	libop/symbols/binary.c \
	libop/symbols/binary.h \
	libop/symbols/eh_frame.c \
	libop/symbols/eh_frame.h \
	libop/symbols/kallsyms.c \
	libop/symbols/kallsyms.h \
	libop/symbols/object.c \
	libop/symbols/object.h

libdb_libdb_a_SOURCES = \
	libdb/odb_columns.c \
	libdb/odb_columns.h \
	libdb/odb_file.c \
	libdb/odb_file.h \
	libdb/odb_live.h \
	libdb/odb_model.h \
	libdb/odb_samples.c \
	libdb/odb_samples.h \
	libdb/odb_session.c \
	libdb/odb_session.h \
	libdb/odb_slice.c \
	libdb/odb_slice.h \
	libdb/odb_stats.c \
	libdb/odb_stats.h \
	libdb/odb_store.c \
	libdb/odb_store.h \
	libdb/odb_symbols.c \
	libdb/odb_symbols.h \
	libdb/odb_table.c \
	libdb/odb_table.h \
	libdb/odb_table_read.c

daemon_librecorder_a_SOURCES = \
	daemon/opd_anon.c \
	daemon/opd_anon.h \
	daemon/opd_drain.c \
	daemon/opd_drain.h \
	daemon/opd_file.c \
	daemon/opd_file.h \
	daemon/opd_findings.c \
	daemon/opd_findings.h \
	daemon/opd_image.c \
	daemon/opd_image.h \
	daemon/opd_keeper.c \
	daemon/opd_keeper.h \
	daemon/opd_kernel.c \
	daemon/opd_kernel.h \
	daemon/opd_locate.c \
	daemon/opd_locate.h \
	daemon/opd_log.c \
	daemon/opd_log.h \
	daemon/opd_machine.c \
	daemon/opd_machine.h \
	daemon/opd_maps.c \
	daemon/opd_maps.h \
	daemon/opd_proc.c \
	daemon/opd_proc.h \
	daemon/opd_recorder.c \
	daemon/opd_recorder.h \
	daemon/opd_recording.c \
	daemon/opd_recording.h \
	daemon/opd_rings.c \
	daemon/opd_rings.h \
	daemon/opd_sample.c \
	daemon/opd_sample.h \
	daemon/opd_scan.h \
	daemon/opd_scan_kernel.c \
	daemon/opd_scan_processes.c \
	daemon/opd_sfile.c \
	daemon/opd_sfile.h \
	daemon/opd_slices.c \
	daemon/opd_slices.h \
	daemon/opd_source.c \
	daemon/opd_source.h

utils_libreport_a_SOURCES = \
	utils/format/folded.c \
	utils/format/format.h \
	utils/format/json.c \
	utils/format/json_writer.c \
	utils/format/json_writer.h \
	utils/format/text.c \
	utils/profile/arcs.c \
	utils/profile/load.c \
	utils/profile/names.c \
	utils/profile/names.h \
	utils/profile/profile.c \
	utils/profile/profile.h \
	utils/profile/quality.c \
	utils/profile/quality.h \
	utils/profile/report.c \
	utils/profile/report.h \
	utils/profile/spec.c \
	utils/profile/spec.h

STORE_LIBS = libdb/libdb.a libop/libop.a
# Only the report tools link these.
SYMBOL_LIBS = -lbfd -liberty $(ELF_LIBS)

bin_PROGRAMS = bin/oprofiled bin/opcontrol bin/operf bin/opreport

bin_oprofiled_SOURCES = daemon/oprofiled.c daemon/opd_daemon.c daemon/opd_daemon.h
bin_oprofiled_LDADD = daemon/librecorder.a $(STORE_LIBS) $(BASE_LIBS)

bin_opcontrol_SOURCES = \
	utils/opcontrol/client.c \
	utils/opcontrol/client.h \
	utils/opcontrol/main.c \
	utils/opcontrol/status.c \
	utils/opcontrol/status.h
bin_opcontrol_LDADD = utils/libreport.a $(STORE_LIBS) $(BASE_LIBS) $(JSON_LIBS)

bin_operf_SOURCES = utils/operf/main.c utils/operf/workload.c utils/operf/workload.h
bin_operf_LDADD = daemon/librecorder.a $(STORE_LIBS) $(BASE_LIBS)

bin_opreport_SOURCES = utils/opreport.c
bin_opreport_LDADD = utils/libreport.a $(STORE_LIBS) $(BASE_LIBS) $(JSON_LIBS) $(SYMBOL_LIBS)

dist_man_MANS = docs/man/opcontrol.1 docs/man/operf.1 docs/man/opreport.1 docs/man/oprofiled.8
dist_doc_DATA = README.md docs/architecture.md docs/format.md docs/performance.md
EXTRA_DIST = packages.txt scripts

# make distcheck runs this on the installed commands, away from the build.
installcheck-local:
	cd / && $(PYTHON) -B '$(abs_srcdir)/tests/system/run.py' '$(DESTDIR)$(bindir)' \
		test_formats test_attribution.Daemon

# Each folder under tests/ adds to these and to EXTRA_DIST.
check_PROGRAMS =
EXTRA_PROGRAMS =
CLEANFILES =
PHONY_TARGETS =

include tests/unit/local.mk
include tests/system/local.mk
include tests/bench/local.mk

# One after the other, since the system tests measure shares of the CPU.
check-local: $(bin_PROGRAMS) $(check_PROGRAMS)
	$(MAKE) $(AM_MAKEFLAGS) check-unit
	$(MAKE) $(AM_MAKEFLAGS) check-system

.PHONY: $(PHONY_TARGETS)
