AM_CPPFLAGS = -I$(top_srcdir) -include config.h $(BASE_CFLAGS) $(JSON_CFLAGS) $(ELF_CFLAGS) \
	$(SECCOMP_CFLAGS) $(BPF_CFLAGS) $(PROTOBUF_CFLAGS) -isystem generated

# C11, with the GNU extensions for cleanup attributes and type-safe containers.
LANGUAGE_CFLAGS = -std=gnu11 -pthread
STRICT_WARNINGS = -Wall -Wextra -Wshadow -Wconversion -Wformat=2 -Wundef -Wvla -Wwrite-strings \
	-Wstrict-prototypes -Wmissing-prototypes -Wpointer-arith -Wimplicit-fallthrough
AM_CFLAGS = $(LANGUAGE_CFLAGS) -fstack-protector-strong $(STRICT_WARNINGS) $(WERROR)
AM_LDFLAGS = -Wl,--as-needed -Wl,-z,relro -Wl,-z,now
ARFLAGS = cr

STORE_LIBS = libdb/libdb.a libop/libop.a

dist_doc_DATA = README.md docs/architecture.md docs/cgroups.md docs/format.md docs/history.md \
	docs/performance.md docs/service.md
dist_doc_DATA += docs/events.md docs/exports.md docs/extras.md docs/oprofile.md
EXTRA_DIST = .npmrc package.json package-lock.json packages.txt scripts utils/completion.bash
EXTRA_DIST += debian/changelog debian/clean debian/control debian/copyright \
	debian/opsight.install debian/opsight.links debian/opsight.postrm debian/rules debian/source

completiondir = $(datadir)/bash-completion/completions
install-data-local:
	$(MKDIR_P) '$(DESTDIR)$(completiondir)'
	for name in $(notdir $(bin_PROGRAMS)); do \
		$(INSTALL_DATA) $(srcdir)/utils/completion.bash \
			'$(DESTDIR)$(completiondir)'/$$name || exit; \
	done

uninstall-local:
	for name in $(notdir $(bin_PROGRAMS)); do rm -f '$(DESTDIR)$(completiondir)'/$$name; done

# make distcheck runs this on the installed commands, away from the build.
installcheck-local:
	cd / && $(PYTHON) -B '$(abs_srcdir)/tests/system/run.py' '$(DESTDIR)$(bindir)' \
		test_formats test_attribution.Daemon

# Each folder adds to these and to EXTRA_DIST.
noinst_LIBRARIES =
bin_PROGRAMS =
dist_man_MANS =
check_PROGRAMS =
EXTRA_PROGRAMS =
CLEANFILES =
PHONY_TARGETS =

include libop/local.mk
include libop/symbols/local.mk
include libop/trace/local.mk
include libop/unwind/local.mk
include libopagent/local.mk
include libdb/local.mk
include daemon/local.mk
include daemon/bpf/local.mk
include daemon/service/local.mk
include utils/local.mk
include utils/fleet/local.mk
include utils/opimport/local.mk
include utils/opship/local.mk
include utils/page/local.mk
include utils/opserve/local.mk
include utils/optop/local.mk
include tests/unit/local.mk
include tests/system/local.mk
include tests/fuzz/local.mk
include tests/vm/local.mk
include tests/bench/local.mk

PHONY_TARGETS += check-programs
check-programs: $(bin_PROGRAMS) $(check_PROGRAMS)

# One after the other, since the system tests measure shares of the CPU.
check-local: check-programs
	$(MAKE) $(AM_MAKEFLAGS) check-unit
	$(MAKE) $(AM_MAKEFLAGS) check-system

.PHONY: $(PHONY_TARGETS)
