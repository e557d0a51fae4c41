noinst_LIBRARIES += utils/libimport.a
utils_libimport_a_SOURCES = \
	libop/perf/data/facts.c \
	libop/perf/data/facts.h \
	libop/perf/data/input.c \
	libop/perf/data/input.h \
	libop/perf/data/queue.c \
	libop/perf/data/queue.h \
	libop/perf/data/reader.c \
	libop/perf/data/reader.h \
	utils/opimport/dump.c \
	utils/opimport/dump.h \
	utils/opimport/import.c \
	utils/opimport/import.h \
	utils/opimport/originals.c \
	utils/opimport/originals.h \
	utils/opimport/spaces.c \
	utils/opimport/spaces.h \
	utils/opimport/traces.c \
	utils/opimport/traces.h \
	utils/opimport/stacks.c \
	utils/opimport/stacks.h

bin_PROGRAMS += bin/opimport
dist_man_MANS += docs/man/opimport.1
bin_opimport_SOURCES = utils/opimport/convert.c utils/opimport/convert.h utils/opimport/main.c
bin_opimport_LDADD = utils/libimport.a utils/libreport.a $(TRACE_LIBS) $(RECORDER_LIBS) \
	$(SYMBOL_LIBS) $(STORE_LIBS) $(BASE_LIBS) $(JSON_LIBS)
