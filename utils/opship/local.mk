noinst_LIBRARIES += utils/libship.a
utils_libship_a_SOURCES = \
	utils/opship/batch.c \
	utils/opship/batch.h \
	utils/opship/courier.c \
	utils/opship/courier.h \
	utils/opship/cursor.c \
	utils/opship/cursor.h \
	utils/opship/destination.h \
	utils/opship/follow.c \
	utils/opship/follow.h \
	utils/opship/settings.c \
	utils/opship/settings.h \
	utils/opship/to_clickhouse.c \
	utils/opship/to_pyroscope.c

bin_PROGRAMS += bin/opship
dist_man_MANS += docs/man/opship.8
bin_opship_SOURCES = utils/opship/main.c utils/opship/schema.S
bin_opship_LDADD = utils/libship.a utils/libreport.a $(PPROF_LIBS) $(SYMBOL_LIBS) $(STORE_LIBS) \
	$(BASE_LIBS)
utils/opship/schema.$(OBJEXT): utils/fleet/opsight.sql

dist_example_DATA += utils/opship/opship.conf
nodist_systemdunit_DATA += utils/opship/opship.service
utils/opship/opship.service: utils/opship/opship.service.in Makefile
	$(AM_V_GEN)$(MKDIR_P) $(@D) && sed 's|@bindir[@]|$(bindir)|g' $< >$@

CLEANFILES += utils/opship/opship.service
EXTRA_DIST += utils/opship/opship.service.in
