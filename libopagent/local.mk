# Automake builds shared libraries only through libtool, which would slow down every build. As
# programs that are linked with -shared they need nothing more.
agentexecdir = $(libdir)/oprofile
agentexec_PROGRAMS = lib/oprofile/libopagent.so.1
include_HEADERS = libopagent/opagent.h
dist_man_MANS += docs/man/opagent.3
EXTRA_DIST += libopagent/jvmti.map libopagent/opagent.map

AGENT_COMPILING = $(AM_CFLAGS) -fPIC
AGENT_LINKING = $(AM_LDFLAGS) -shared -Wl,-z,defs -Wl,-z,nodelete -Wl,-soname,$(@F)
AGENT_BASE = libop/base/array.c libop/base/buffer.c libop/base/memory.c

lib_oprofile_libopagent_so_1_SOURCES = \
	$(AGENT_BASE) \
	libopagent/dump.c \
	libopagent/dump.h \
	libopagent/dump_file.c \
	libopagent/dump_file.h \
	libopagent/opagent.c
lib_oprofile_libopagent_so_1_CFLAGS = $(AGENT_COMPILING)
lib_oprofile_libopagent_so_1_LDFLAGS = $(AGENT_LINKING) \
	-Wl,--version-script=$(srcdir)/libopagent/opagent.map
EXTRA_lib_oprofile_libopagent_so_1_DEPENDENCIES = libopagent/opagent.map

if HAVE_JDK
agentexec_PROGRAMS += lib/oprofile/libjvmti_oprofile.so
endif
lib_oprofile_libjvmti_oprofile_so_SOURCES = \
	$(AGENT_BASE) \
	libopagent/java_lines.c \
	libopagent/java_lines.h \
	libopagent/jvmti.c
lib_oprofile_libjvmti_oprofile_so_CFLAGS = $(AGENT_COMPILING) $(JDK_CFLAGS)
lib_oprofile_libjvmti_oprofile_so_LDFLAGS = $(AGENT_LINKING) -Wl,-rpath,'$$ORIGIN' \
	-Wl,--version-script=$(srcdir)/libopagent/jvmti.map
lib_oprofile_libjvmti_oprofile_so_LDADD = lib/oprofile/libopagent.so.1
EXTRA_lib_oprofile_libjvmti_oprofile_so_DEPENDENCIES = libopagent/jvmti.map

# They are loaded into others' programs, which have no sanitizer's runtime.
$(agentexec_PROGRAMS) $(lib_oprofile_libopagent_so_1_OBJECTS) \
	$(lib_oprofile_libjvmti_oprofile_so_OBJECTS): override CFLAGS += -fno-sanitize=all

# The name that -lopagent looks for.
all-local: lib/oprofile/libopagent.so
lib/oprofile/libopagent.so: | lib/oprofile/libopagent.so.1
	$(AM_V_GEN)ln -sf libopagent.so.1 $@
CLEANFILES += lib/oprofile/libopagent.so

install-exec-hook:
	ln -sf libopagent.so.1 '$(DESTDIR)$(agentexecdir)/libopagent.so'

uninstall-hook:
	rm -f '$(DESTDIR)$(agentexecdir)/libopagent.so'
