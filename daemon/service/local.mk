bin_oprofiled_SOURCES += \
	daemon/service/opd_config.c \
	daemon/service/opd_config.h \
	daemon/service/opd_notify.c \
	daemon/service/opd_notify.h \
	daemon/service/opd_old_flags.c \
	daemon/service/opd_old_flags.h \
	daemon/service/opd_watchdog.c \
	daemon/service/opd_watchdog.h

systemdunitdir = $(prefix)/lib/systemd/system
nodist_systemdunit_DATA = daemon/service/opsight.service

# These two belong in /etc, which is the administrator's or a package's.
exampledir = $(docdir)/examples
dist_example_DATA = daemon/service/daemonrc
nodist_example_SCRIPTS = daemon/service/opsight.init

SERVICE_FILES = daemon/service/opsight.service daemon/service/opsight.init
SERVICE_FILES += daemon/service/opserve.service
$(SERVICE_FILES): daemon/service/%: daemon/service/%.in Makefile
	$(AM_V_GEN)$(MKDIR_P) $(@D) && sed 's|@bindir[@]|$(bindir)|g' $< >$@

CLEANFILES += $(SERVICE_FILES)
EXTRA_DIST += daemon/service/opsight.service.in daemon/service/opsight.init.in
EXTRA_DIST += daemon/service/opserve.service.in
