# What reads a client's words, which the fuzzer has too.
noinst_LIBRARIES += utils/libserve.a
utils_libserve_a_SOURCES = \
	utils/opserve/guard.c \
	utils/opserve/guard.h \
	utils/opserve/question.c \
	utils/opserve/question.h

bin_PROGRAMS += bin/opserve
dist_man_MANS += docs/man/opserve.8
bin_opserve_SOURCES = \
	utils/opserve/answer.c \
	utils/opserve/answer.h \
	utils/opserve/health.c \
	utils/opserve/health.h \
	utils/opserve/job.c \
	utils/opserve/job.h \
	utils/opserve/main.c \
	utils/opserve/relay.c \
	utils/opserve/relay.h \
	utils/opserve/server.h \
	utils/opserve/start.c \
	utils/opserve/start.h \
	utils/request.c \
	utils/request.h
if HAVE_MICROHTTPD
bin_opserve_SOURCES += utils/opserve/reply.c utils/opserve/reply.h utils/opserve/server.c
else
bin_opserve_SOURCES += utils/opserve/absent.c
endif
bin_opserve_CPPFLAGS = $(AM_CPPFLAGS) $(MICROHTTPD_CFLAGS)
bin_opserve_LDADD = utils/libserve.a utils/libreport.a $(PPROF_LIBS) $(SYMBOL_LIBS) $(STORE_LIBS) \
	$(BASE_LIBS) $(JSON_LIBS) $(MICROHTTPD_LIBS)

nodist_systemdunit_DATA += daemon/service/opserve.service
